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

  __device__ RowWriter(char* buffer, OUT_DTYPE* y, int batch)
      : buffer_(reinterpret_cast<OUT_DTYPE*>(buffer)), y_(y), batch_(batch) {}

  /// Takes the passes of the warp's rows in order.
  __device__ __forceinline__ void write(const float (&sums)[SLABS][pass_units / 2], int first_row, int pass) {
    const int row = lane_ / 4, unit = pass * pass_units + lane_ % 4 * OUTPUT_RUN;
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
  /// A row's pairs of sums are four registers apart.
  static __device__ __forceinline__ void write_run(OUT_DTYPE* to, const float* sums, bool has_row,
                                                   int first_unit) {
    const auto output = [&](int i) { return FinishOutput()(sums[i / 2 * 4 + i % 2]); };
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
  int batch_, lane_ = threadIdx.x % 32;
};
