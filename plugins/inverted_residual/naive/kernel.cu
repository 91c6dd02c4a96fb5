// One launch for each layer of the block.
#include "common/device/depthwise/naive.cuh"

constexpr i64 image_pixels = i64{OUT_H} * OUT_W;

/// Row by row, which keeps each sum short.
__global__ void naive_mean(i64 batch, const DTYPE* values, float* means) {
  for_each_in_grid(batch * HIDDEN, [&](i64 task) {
    const DTYPE* first = values + task / HIDDEN * image_pixels * HIDDEN + task % HIDDEN;
    float sum = 0;
    for (i64 row = 0; row < OUT_H; ++row) {
      float row_sum = 0;
#pragma unroll 8
      for (i64 column = 0; column < OUT_W; ++column) row_sum += to_float(first[(row * OUT_W + column) * HIDDEN]);
      sum += row_sum;
    }
    means[task] = sum / image_pixels;
  });
}

__global__ void naive_gate(i64 batch, const DTYPE* gates, DTYPE* values) {
  for_each_in_grid(batch * image_pixels * HIDDEN, [&](i64 task) {
    const DTYPE gate = gates[task / HIDDEN / image_pixels * HIDDEN + task % HIDDEN];
    values[task] = from_float<DTYPE>(to_float(values[task]) * to_float(gate));
  });
}
