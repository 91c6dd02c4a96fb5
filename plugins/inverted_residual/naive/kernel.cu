// One launch for each layer of the block.
#include "common/device/blocks/naive.cuh"

constexpr i64 image_pixels = i64{OUT_H} * OUT_W;

#ifdef STEM_SIZE
template <class Stored, int Hidden>
__global__ void naive_stem(i64 batch, const Stored* x, const Stored* w, const Stored* bias, Stored* y) {
  constexpr i64 area = i64{IMAGE_H} * IMAGE_W;
  for_each_in_grid(batch * HEIGHT * WIDTH * Hidden, [&](i64 task) {
    const i64 unit = task % Hidden, pixel = task / Hidden;
    const i64 top = pixel / WIDTH % HEIGHT * STEM_STRIDE - STEM_TOP, left = pixel % WIDTH * STEM_STRIDE - STEM_LEFT;
    const Stored* image = x + pixel / WIDTH / HEIGHT * area * CHANNELS;
    float sum = to_float(bias[unit]);
    for (i64 row = larger<i64>(top, 0); row < smaller<i64>(top + STEM_SIZE, IMAGE_H); ++row) {
      for (i64 column = larger<i64>(left, 0); column < smaller<i64>(left + STEM_SIZE, IMAGE_W); ++column) {
        const Stored* taps = w + ((unit * STEM_SIZE + row - top) * STEM_SIZE + column - left) * CHANNELS;
        const i64 at = row * IMAGE_W + column;
        for (i64 c = 0; c < CHANNELS; ++c)
          sum = fmaf(to_float(image[STEM_PLANAR ? c * area + at : at * CHANNELS + c]), to_float(taps[c]), sum);
      }
    }
    y[task] = from_float<Stored>(activate<Activation::ACTIVATION>(sum));
  });
}
#endif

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
