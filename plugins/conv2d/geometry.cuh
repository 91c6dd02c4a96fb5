// What every family derives from the problem. H and W, as suffixes, are the vertical and horizontal axes.
// The convolution gives CONV_H x CONV_W sums, which the pool turns into OUT_H x OUT_W outputs.
#pragma once

#include "common/device/epilogue.cuh"

constexpr int group_channels = CHANNELS / GROUPS;
constexpr int group_filters = FILTERS / GROUPS;
constexpr i64 filter_size = i64{group_channels} * FILTER_H * FILTER_W;
constexpr i64 image_size = i64{CHANNELS} * HEIGHT * WIDTH;
constexpr i64 out_image_size = i64{FILTERS} * OUT_H * OUT_W;
constexpr bool pooled = POOL_H > 1 || POOL_W > 1 || POOL_STRIDE_H > 1 || POOL_STRIDE_W > 1;

/// Whether any filter position reaches outside the image.
constexpr bool padded = PAD_TOP > 0 || PAD_LEFT > 0 ||
                        (CONV_H - 1) * STRIDE_H + (FILTER_H - 1) * DILATION_H >= HEIGHT ||
                        (CONV_W - 1) * STRIDE_W + (FILTER_W - 1) * DILATION_W >= WIDTH;

/// An offset within one image or one filter: 32 bits if that is enough.
using Offset = Select<(larger(larger(image_size, out_image_size), filter_size) <= 1 << 30), int, i64>::Type;

/// NHWC is the layout of w and y, and X_NHWC that of x.
template <int Channels, int Rows, int Columns, bool ChannelsLast = NHWC>
__device__ __forceinline__ Offset offset_in(Offset channel, Offset row, Offset column) {
  return ChannelsLast ? (row * Columns + column) * Channels + channel
                      : (channel * Rows + row) * Columns + column;
}
__device__ __forceinline__ Offset input_offset(int channel, int row, int column) {
  return offset_in<CHANNELS, HEIGHT, WIDTH, X_NHWC>(channel, row, column);
}
__device__ __forceinline__ Offset weight_offset(int channel, int row, int column) {
  return offset_in<group_channels, FILTER_H, FILTER_W>(channel, row, column);
}
__device__ __forceinline__ Offset output_offset(int filter, int row, int column) {
  return offset_in<FILTERS, OUT_H, OUT_W>(filter, row, column);
}

/// Takes the fastest-changing digit off `index`.
template <unsigned Base>
__device__ __forceinline__ int next_digit(unsigned& index) {
  const int digit = index % Base;
  index /= Base;
  return digit;
}

using Finish = Epilogue<OUT_DTYPE, Activation::ACTIVATION, HAS_BIAS, Unscaled, LayerOperands>;
static_assert(!pooled || !Finish::has_expression, "operands are found from the index of an output");

__device__ __forceinline__ bool in_image(int row, int column) {
  return static_cast<unsigned>(row) < HEIGHT && static_cast<unsigned>(column) < WIDTH;
}

// Where the i-th sum of an output's pool window is. One in the pool's padding is moved to the edge, which
// is in the same window: a repeat does not change the maximum.
__device__ __forceinline__ int window_row(int out_row, int i) {
  const int row = out_row * POOL_STRIDE_H + i - POOL_PAD_TOP;
  return POOL_PAD_TOP > 0 ? larger(0, smaller(row, CONV_H - 1)) : row;
}
__device__ __forceinline__ int window_column(int out_column, int i) {
  const int column = out_column * POOL_STRIDE_W + i - POOL_PAD_LEFT;
  return POOL_PAD_LEFT > 0 ? larger(0, smaller(column, CONV_W - 1)) : column;
}

/// One output, from `finished_at(i, j)`, the finished sums of its pool window. A NaN wins, as in PyTorch.
template <class FinishedAt>
__device__ __forceinline__ OUT_DTYPE max_pool(FinishedAt finished_at) {
  float best = 0.0f;
  for (int i = 0; i < POOL_H; ++i) {
    for (int j = 0; j < POOL_W; ++j) {
      const float value = finished_at(i, j);
      if ((i == 0 && j == 0) || value > best || value != value) best = value;
    }
  }
  return from_float<OUT_DTYPE>(best);
}
