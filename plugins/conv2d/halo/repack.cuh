// Copies an input that TMA cannot read into one that it can: channels last, and padded with zeros to
// PADDED_CHANNELS, which fill whole packets.
#pragma once

#include "common/device/optional_overlap.cuh"
#include "conv2d/geometry.cuh"

constexpr int repack_threads = 256;

/// A thread makes two packets, which fill a sector, so that both its loads and its stores use all that they
/// move.
__global__ void __launch_bounds__(repack_threads)
    conv2d_repack(i64 batch, Unaliased<const DTYPE> x, Unaliased<DTYPE> copy) {
  constexpr int vector = 16 / sizeof(DTYPE), plane = HEIGHT * WIDTH,
                pixel_sectors = ceil_div(PADDED_CHANNELS, 2 * vector);
  if constexpr (OVERLAP) wait_for_previous_kernel();
  if constexpr (!OVERLAP) let_next_kernel_start();

  // A warp has neighbouring pixels, and neighbouring warps have the next channels.
  const i64 warp = i64{blockIdx.x} * (repack_threads / 32) + threadIdx.x / 32;
  const i64 pixel = warp / pixel_sectors * 32 + threadIdx.x % 32;
  const int first = warp % pixel_sectors * 2 * vector;
  if (pixel >= batch * plane) return;

  x += pixel / plane * image_size + input_offset(first, 0, pixel % plane);
  Packet<DTYPE, vector> packets[2];
#pragma unroll
  for (int i = 0; i < 2 * vector; ++i) {
    const bool exists = CHANNELS % (2 * vector) == 0 || first + i < CHANNELS;
    packets[i / vector].at[i % vector] = exists ? x[input_offset(i, 0, 0)] : from_float<DTYPE>(0.0f);
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    if (first + i * vector < PADDED_CHANNELS)
      store_global_packet(copy + pixel * PADDED_CHANNELS + first + i * vector, packets[i]);
  }
}
