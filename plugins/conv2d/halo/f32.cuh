// What the family adds for f32: a launch that splits x into tf32 pairs, and the plain form of a sum.
#pragma once

#include "common/device/hopper/pair_step.cuh"
#include "common/device/optional_overlap.cuh"
#include "conv2d/halo/layout.cuh"

/// Writes the high values of all images and then their low ones, with the channels last and padded with zeros
/// to PADDED_CHANNELS. A warp takes 32 channels of 16 pixels, in such an order that it moves whole sectors.
__global__ void __launch_bounds__(256)
    conv2d_split(i64 batch, Unaliased<const float> x, Unaliased<float> pairs) {
  constexpr int plane = HEIGHT * WIDTH, lines = ceil_div(PADDED_CHANNELS, 32);
  constexpr int vector = X_NHWC ? widest_packet<float>(CHANNELS) : 1;
  if constexpr (OVERLAP) wait_for_previous_kernel();
  if constexpr (!OVERLAP) let_next_kernel_start();

  const i64 warp = i64{blockIdx.x} * 8 + threadIdx.x / 32, pixels = batch * plane;
  const int lane = threadIdx.x % 32;
  const auto pixel = [&](int i) { return warp / lines * 16 + (X_NHWC ? lane / 8 + 4 * i : lane / 2); };
  const auto channel = [&](int i) -> int {
    return warp % lines * 32 + 4 * (X_NHWC ? lane % 8 : lane % 2 + 2 * i);
  };

  Packet<Packet<float, vector>, 4 / vector> packets[4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float* const first = x + pixel(i) / plane * image_size + input_offset(0, 0, pixel(i) % plane);
#pragma unroll
    for (int j = 0; j < 4; j += vector) {
      if (pixel(i) < pixels && channel(i) + j < CHANNELS)
        packets[i].at[j / vector] = load_packet<vector>(first + input_offset(channel(i) + j, 0, 0));
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    float* const high = pairs + pixel(i) * PADDED_CHANNELS + channel(i);
    if (pixel(i) < pixels && channel(i) < PADDED_CHANNELS)
      tf32_pair::store_split(high, high + pixels * PADDED_CHANNELS, same_bits<Packet<float, 4>>(packets[i]));
  }
}

/// The sum of a filter at a `pixel` of a tile's box, or 0 if no output needs it.
__device__ __forceinline__ float plain_sum(int batch, const float* x, const float* w, Tile tile, int filter,
                                           int pixel) {
  const int in_tile = TILE_N > 1 ? pixel / (BOX_H * BOX_W) : 0, image = tile.image + in_tile;
  const int row = tile.sum_row() + pixel / BOX_W - in_tile * BOX_H,
            column = tile.sum_column() + pixel % BOX_W;
  if (filter >= FILTERS || image >= batch || row < 0 || row >= CONV_H || column < 0 || column >= CONV_W)
    return 0;
  x += image * image_size + input_offset(filter / group_filters * group_channels, 0, 0);
  w += filter * filter_size;
  return tf32_pair::plain_sum(0, filter_size, [&](unsigned k) {
    const int channel = k % group_channels, down = k / group_channels / FILTER_W,
              across = k / group_channels % FILTER_W;
    const int in_row = row * STRIDE_H + down * DILATION_H - PAD_TOP,
              in_column = column * STRIDE_W + across * DILATION_W - PAD_LEFT;
    if (!in_image(in_row, in_column)) return float2{};
    return float2{x[input_offset(channel, in_row, in_column)], w[weight_offset(channel, down, across)]};
  });
}
