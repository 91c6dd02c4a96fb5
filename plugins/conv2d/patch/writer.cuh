// Takes a warp's strip of 16 patches to y. Sums are pooled in registers, and then pass through shared memory
// a line at a time, so that neighbouring lanes write neighbouring packets.
#pragma once

#include "conv2d/patch/multiply.cuh"

class StripWriter {
  static constexpr int pitch = LINE_COLUMNS | 8;  // Keeps the rows of a fragment in different banks.

  // A line of a patch's outputs is one run of y, or in NCHW one for each filter.
  static constexpr int runs = NHWC ? 1 : TILE_F, run_outputs = line_outputs / runs;
  static constexpr int vector =
      NHWC ? widest_packet<OUT_DTYPE>(run_outputs, i64{OUT_W} * FILTERS, FILTER_TILES > 1 ? FILTERS : 0)
           : widest_packet<OUT_DTYPE>(run_outputs, OUT_W);
  static constexpr unsigned run_packets = run_outputs / vector;
  static_assert(!NHWC || TILE_F == FILTERS || PATCH_W == 1, "a run is contiguous");

 public:
  static constexpr int bytes = 16 * pitch * sizeof(OUT_DTYPE);

  /// `biases` has one for each of LINE_COLUMNS, and `buffer` has `bytes` for this warp alone.
  __device__ StripWriter(OUT_DTYPE* y, Finish finish, int first_filter, const float* biases, char* buffer)
      : y_(y + output_offset(first_filter, 0, 0)),
        finish_(finish),
        first_filter_(first_filter),
        filters_left_(FILTERS - first_filter),
        biases_(biases),
        buffer_(reinterpret_cast<OUT_DTYPE*>(buffer)) {}

  /// Lane i gives the strip's patch i % 16, and whether it `exists`.
  __device__ __forceinline__ void store(const StripSums& sums, Patch patch, bool exists) const {
    const unsigned image = patch.band / BANDS, first_image = __shfl_sync(~0U, image, 0);
    const int row = patch.row * PATCH_H, column = (patch.band % BANDS * BAND_W + patch.column) * PATCH_W;
    const unsigned offset = (image - first_image) * unsigned{out_image_size} + output_offset(0, row, column);
    const int pixels_left = OUT_W - column;
    const int room = !NHWC                                 ? pixels_left
                     : FILTER_TILES > 1 && pixels_left > 0 ? filters_left_
                                                           : pixels_left * FILTERS;
#pragma unroll
    for (int line = 0; line < PATCH_H; ++line) {
      const bool has_line = exists && (OUT_H % PATCH_H == 0 || row + line < OUT_H);
      if constexpr (Finish::has_expression) {
        stage_line_with_operands(sums, line,
                                 first_image * out_image_size + output_offset(first_filter_, line, 0), offset,
                                 has_line ? room : 0);
      } else {
        stage_line(sums, line, finish_);
      }
      __syncwarp();
      move_line(y_ + first_image * out_image_size + output_offset(0, line, 0), offset, has_line ? room : 0);
      __syncwarp();
    }
  }

 private:
  /// `first` is the sum at the start of the pool window.
  __device__ __forceinline__ static float pool(const StripSums& sums, int first, float bias,
                                               const auto& finish) {
    const auto finished = [&](float sum) { return finish.with_merged_relu(sum, bias); };
    float best;
#pragma unroll
    for (int i = 0; i < pool_window; ++i) {
      const float sum = sums[first + i * LINE_COLUMNS / 2],
                  value = Finish::commutes_with_pool ? sum : finished(sum);
      best = i == 0 ? value : larger_or_nan(best, value);
    }
    return Finish::commutes_with_pool ? finished(best) : best;
  }

  __device__ __forceinline__ void stage_line(const StripSums& sums, int line, const auto& finish) const {
    const int lane = threadIdx.x % 32;
#pragma unroll
    for (int left = 0; left < LINE_COLUMNS; left += 8) {
      const int column = left + lane % 4 * 2, first = (line * pool_window * LINE_COLUMNS + left) / 2;
      const auto bias = HAS_BIAS ? load_packet<2>(biases_ + column) : Packet<float, 2>{};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const auto output = [&](int j) { return pool(sums, first + 2 * half + j, bias.at[j], finish); };
        store_packet(buffer_ + (lane / 4 + 8 * half) * pitch + column,
                     pair_from_floats<OUT_DTYPE>(output(0), output(1)));
      }
    }
  }

  /// `corner` is the index in y of the `line` that `move_line` gets, with the same `offset` and `room`.
  __device__ __forceinline__ void stage_line_with_operands(const StripSums& sums, int line, i64 corner,
                                                           unsigned offset, int room) const {
    constexpr int count = smaller(vector, 2);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int patch = threadIdx.x % 32 / 4 + 8 * half, patch_room = __shfl_sync(~0U, room, patch);
      const i64 first = corner + __shfl_sync(~0U, offset, patch);
#pragma unroll
      for (int left = 0; left < LINE_COLUMNS; left += 8) {
        const int column = left + threadIdx.x % 4 * 2;
        float outputs[2];
#pragma unroll
        for (int j = 0; j < 2; j += count) {
          const int run = NHWC ? 0 : (column + j) / run_outputs, in_run = column + j - run * run_outputs;
          OperandValues operands[count];
          finish_.load(operands, in_run < patch_room && run < filters_left_
                                     ? first + output_offset(run, 0, 0) + in_run
                                     : 0);
#pragma unroll
          for (int k = j; k < j + count; ++k) {
            outputs[k] = finish_(sums[(line * LINE_COLUMNS + left) / 2 + 2 * half + k],
                                 HAS_BIAS ? biases_[column + k] : 0.0f, 1, operands[k - j]);
          }
        }
        store_packet(buffer_ + patch * pitch + column, pair_from_floats<OUT_DTYPE>(outputs[0], outputs[1]));
      }
    }
  }

  /// The runs of this lane's patch have `room` for so many outputs, and the first is `offset` from `line`.
  __device__ __forceinline__ void move_line(OUT_DTYPE* line, unsigned offset, int room) const {
    constexpr unsigned packets = runs * 16 * run_packets;
#pragma unroll 4
    for (unsigned first = 0; first < packets; first += 32) {
      const unsigned i = first + threadIdx.x % 32, patch = i / run_packets % 16;
      const int run = NHWC ? 0 : smaller<int>(i / (16 * run_packets), runs - 1),
                output = i % run_packets * vector;
      const auto outputs = load_packet<vector>(buffer_ + patch * pitch + run * run_outputs + output);
      OUT_DTYPE* const to = line + (__shfl_sync(~0U, offset, patch) + output_offset(run, 0, 0) + output);
      const bool exists = (packets % 32 == 0 || i < packets) && (FILTERS % runs == 0 || run < filters_left_);
      store_global_packet_if(output < __shfl_sync(~0U, room, patch) && exists, to, outputs);
    }
  }

  OUT_DTYPE* y_;
  Finish finish_;
  int first_filter_, filters_left_;
  const float* biases_;
  OUT_DTYPE* buffer_;
};
