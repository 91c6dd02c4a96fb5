// One thread for each output, with two scalar loads from global memory for each term.
// Blocks tile the output planes, with threadIdx.x along a row.
#include "conv2d/geometry.cuh"

/// `x` starts at the group's first channel, and `w` at the filter.
__device__ __forceinline__ float convolve(const DTYPE* __restrict__ x, const DTYPE* __restrict__ w, int row,
                                          int column) {
  constexpr int unroll = UNROLL;
  float sum = 0.0f;
#pragma unroll unroll
  for (int c = 0; c < group_channels; ++c) {
    for (int r = 0; r < FILTER_H; ++r) {
      for (int s = 0; s < FILTER_W; ++s) {
        const int in_row = row * STRIDE_H + r * DILATION_H - PAD_TOP;
        const int in_column = column * STRIDE_W + s * DILATION_W - PAD_LEFT;
        if (padded && !in_image(in_row, in_column)) continue;
        sum = fmaf(to_float(x[input_offset(c, in_row, in_column)]), to_float(w[weight_offset(c, r, s)]), sum);
      }
    }
  }
  return sum;
}

__global__ void __launch_bounds__(THREADS)
    conv2d_naive(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
                 Finish::Argument operands, OUT_DTYPE* __restrict__ y) {
  constexpr i64 tiles_w = ceil_div(OUT_W, BLOCK_X), tiles_h = ceil_div(OUT_H, BLOCK_Y);
  const i64 block = folded_block_index();
  const int out_column = block % tiles_w * BLOCK_X + threadIdx.x;
  const int out_row = block / tiles_w % tiles_h * BLOCK_Y + threadIdx.y;
  const int filter = block / (tiles_w * tiles_h) % FILTERS;
  const i64 image = block / (tiles_w * tiles_h * FILTERS);
  if (image >= batch || out_row >= OUT_H || out_column >= OUT_W) return;

  x += image * image_size + input_offset(filter / group_filters * group_channels, 0, 0);
  w += filter * filter_size;
  const Finish finish(operands);
  const float offset = finish.offset(filter);
  const i64 output = image * out_image_size + output_offset(filter, out_row, out_column);
  y[output] = max_pool([&](int i, int j) {
    return finish.at(output, convolve(x, w, window_row(out_row, i), window_column(out_column, j)), offset);
  });
}
