// Pools what a kernel without a pool has written. That kernel has the usual names, so these begin with LATE.
#pragma once

#include "common/device/optional_overlap.cuh"
#include "conv2d/geometry.cuh"

/// A thread pools one packet of neighbouring filters, or in NCHW one element.
__global__ void __launch_bounds__(256)
    conv2d_pool(i64 batch, Unaliased<const OUT_DTYPE> unpooled, Unaliased<OUT_DTYPE> y) {
  constexpr int vector = LATE_VECTOR, pixel_packets = NHWC ? FILTERS / vector : 1;
  constexpr i64 plane_size = i64{CONV_H} * CONV_W * pixel_packets * vector;
  const i64 packets = batch * FILTERS * LATE_OUT_H * LATE_OUT_W / vector;
  wait_if_overlapping();

  // The last images come first, as they may still be in L2.
  const i64 threads = i64{gridDim.x} * blockDim.x;
  for (i64 end = packets - i64{blockIdx.x} * blockDim.x; end > 0; end -= threads) {
    const i64 packet = end - blockDim.x + threadIdx.x;
    if (packet < 0) return;
    const i64 pixel = packet / pixel_packets, line = pixel / LATE_OUT_W;
    const int top = line % LATE_OUT_H * LATE_STRIDE_H - LATE_PAD_H;
    const int left = pixel % LATE_OUT_W * LATE_STRIDE_W - LATE_PAD_W;
    const OUT_DTYPE* plane = unpooled + line / LATE_OUT_H * plane_size + packet % pixel_packets * vector;

    // A place in the padding is moved to the edge, which is in the same window.
    Packet<OUT_DTYPE, vector> best;
    for (int i = 0; i < LATE_POOL_H; ++i) {
      const int row = larger(0, smaller(top + i, CONV_H - 1));
      for (int j = 0; j < LATE_POOL_W; ++j) {
        const int column = larger(0, smaller(left + j, CONV_W - 1));
        const auto next = load_packet<vector>(plane + output_offset(0, row, column));
#pragma unroll
        for (int k = 0; k < vector; ++k)
          best.at[k] = i + j == 0 ? next.at[k] : larger_or_nan(best.at[k], next.at[k]);
      }
    }
    store_global_packet(y + packet * vector, best);
  }
}
