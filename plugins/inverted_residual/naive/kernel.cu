// One launch for each layer of the block.
#include "common/device/blocks/naive.cuh"

constexpr i64 image_pixels = i64{OUT_H} * OUT_W;

/// Row by row, which keeps each sum short.
template <int Channels>
__global__ void naive_mean(i64 batch, const DTYPE* values, float* means) {
  for_each_in_grid(batch * Channels, [&](i64 task) {
    const DTYPE* first = values + task / Channels * image_pixels * Channels + task % Channels;
    float sum = 0;
    for (i64 row = 0; row < OUT_H; ++row) {
      float row_sum = 0;
#pragma unroll 8
      for (i64 column = 0; column < OUT_W; ++column)
        row_sum += to_float(first[(row * OUT_W + column) * Channels]);
      sum += row_sum;
    }
    means[task] = sum / image_pixels;
  });
}

template <class Stored, int Channels>
__global__ void naive_gate(i64 batch, const Stored* gates, Stored* values) {
  for_each_in_grid(batch * image_pixels * Channels, [&](i64 task) {
    const Stored gate = gates[task / Channels / image_pixels * Channels + task % Channels];
    values[task] = from_float<Stored>(to_float(values[task]) * to_float(gate));
  });
}
