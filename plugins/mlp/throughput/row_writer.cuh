// A warp's way from the last layer's sums to y.
//
// Rows that are not whole sectors are slow to store from registers. But a warp's 16 rows together are one
// aligned run of y, so with BUFFER_Y they are put together in shared memory and leave in whole packets.
#pragma once

#include "mlp/throughput/layout.cuh"

class RowWriter {
  static constexpr int outputs = width(LAYERS), strip_size = 16 * outputs;

 public:
  static constexpr int pass_units = units_of(last_layer);
  static constexpr int bytes = BUFFER_Y ? SLABS * strip_size * sizeof(OUT_DTYPE) : 0;

  __device__ RowWriter(char* buffer, OUT_DTYPE* y, const FinishOutput& finish, int batch)
      : buffer_(reinterpret_cast<OUT_DTYPE*>(buffer)), y_(y), finish_(finish), batch_(batch) {}

  /// Before the first layer of the warp's rows.
  __device__ __forceinline__ void expect(int first_row) const {
#pragma unroll
    for (int row = first_row; row < first_row + 64 * SLABS; row += 64) {
      prefetch_operands<FinishOutput::per_output, OUT_DTYPE, outputs>(
          finish_, i64{row} * outputs, outputs, smaller(batch_ - row, 16), outputs, lane_, 32);
    }
  }

  /// Takes the passes of the warp's rows in order.
  __device__ __forceinline__ void write(float (&sums)[SLABS][pass_units / 2], int first_row, int pass) {
    const int row = lane_ / 4, unit = pass * pass_units + lane_ % 4 * OUTPUT_RUN;
    if constexpr (FinishOutput::has_expression) finish(sums, first_row + row, unit);
    OUT_DTYPE* const corner = (BUFFER_Y ? buffer_ : y_ + i64{first_row} * outputs) + (row * outputs + unit);
#pragma unroll
    for (int half = 0; half < 2 * SLABS; ++half) {
      const int down = half / 2 * (BUFFER_Y ? 16 : 64) + half % 2 * 8;
      const bool has_row = BUFFER_Y || first_row + row + down < batch_;
#pragma unroll
      for (int across = 0; across < pass_units; across += 4 * OUTPUT_RUN) {
        write_run(corner + down * outputs + across, sums[half / 2] + across / 2 + half % 2 * 2, has_row,
                  unit + across);
      }
    }
    if (BUFFER_Y && (pass + 1) * pass_units >= outputs) empty_buffer(first_row);
  }

 private:
  /// In place and before any store, so that the operands' loads can overlap. `row` and `unit` are the lane's
  /// first.
  __device__ __forceinline__ void finish(float (&sums)[SLABS][pass_units / 2], int row, int unit) const {
    constexpr int count = widest_packet<OUT_DTYPE>(outputs, OUTPUT_RUN);
#pragma unroll
    for (int half = 0; half < 2 * SLABS; ++half) {
      const i64 first = i64{smaller(row + half / 2 * 64 + half % 2 * 8, batch_ - 1)} * outputs;
#pragma unroll
      for (int i = 0; i < pass_units / 4; i += count) {
        const int across = i / OUTPUT_RUN * 4 * OUTPUT_RUN + i % OUTPUT_RUN;
        OperandValues operands[count];
        finish_.load(operands, first + smaller(unit + across, outputs - count));
#pragma unroll
        for (int j = 0; j < count; ++j) {
          float& sum = sums[half / 2][(i + j) / 2 * 4 + half % 2 * 2 + (i + j) % 2];
          sum = finish_(sum, operands[j]);
        }
      }
    }
  }

  /// A row's pairs of sums are four registers apart.
  static __device__ __forceinline__ void write_run(OUT_DTYPE* to, const float* sums, bool has_row,
                                                   int first_unit) {
    const auto output = [&](int i) { return sums[i / 2 * 4 + i % 2]; };
    constexpr int count = widest_packet<OUT_DTYPE>(outputs, OUTPUT_RUN);
    Packet<OUT_DTYPE, 2> pairs[OUTPUT_RUN / 2];
#pragma unroll
    for (int i = 0; i < OUTPUT_RUN / 2; ++i)
      pairs[i] = pair_from_floats<OUT_DTYPE>(output(2 * i), output(2 * i + 1));
    const auto run = same_bits<Packet<Packet<OUT_DTYPE, count>, OUTPUT_RUN / count>>(pairs);
#pragma unroll
    for (int i = 0; i < OUTPUT_RUN; i += count) {
      const bool is_inside = has_row && (outputs % pass_units == 0 || first_unit + i < outputs);
      if constexpr (BUFFER_Y) {
        if (is_inside) store_packet(to + i, run.at[i / count]);
      } else {
        store_global_packet_if(is_inside, to + i, run.at[i / count]);
      }
    }
  }

  __device__ __forceinline__ void empty_buffer(int first_row) const {
    constexpr int count = 16 / sizeof(OUT_DTYPE);
    __syncwarp();
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
      const int row = first_row + 64 * slab;
      const OUT_DTYPE* const from = buffer_ + slab * strip_size;
      OUT_DTYPE* const to = y_ + i64{row} * outputs;
      if (row + 16 <= batch_) {
#pragma unroll 4
        for (int i = lane_ * count; i < strip_size; i += 32 * count)
          store_global_packet(to + i, load_packet<count>(from + i));
      } else if (row < batch_) {
#pragma unroll 1
        for (int i = lane_; i < (batch_ - row) * outputs; i += 32) to[i] = from[i];
      }
    }
    __syncwarp();
  }

  OUT_DTYPE *buffer_, *y_;
  const FinishOutput& finish_;
  int batch_, lane_ = threadIdx.x % 32;
};
