// The layers of a fused block as plain launches, with one thread for each output. They serve any sizes.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/numeric.cuh"

/// `scale` and `residual` may be null.
template <class In, class Weight, class Out, int Inputs, int Outputs, Activation Kind>
__global__ void naive_linear(i64 rows, const In* x, const Weight* w, const Weight* bias, const float* scale,
                             const Weight* residual, Out* y) {
  for_each_in_grid(rows * Outputs, [&](i64 task) {
    const i64 row = task / Outputs, unit = task % Outputs;
    float sum = to_float(bias[unit]);
#pragma unroll 4
    for (int k = 0; k < Inputs; ++k)
      sum = fmaf(to_float(x[row * Inputs + k]), to_float(w[unit * Inputs + k]), sum);
    if (scale) sum *= scale[unit];
    if (residual) sum += to_float(residual[task]);
    y[task] = from_float<Out>(activate<Kind>(sum));
  });
}

#ifdef STEM_SIZE
template <class Stored, int Filters, Activation Kind>
__global__ void naive_stem(i64 batch, const Stored* x, const Stored* w, const Stored* bias, Stored* y) {
  constexpr i64 area = i64{IMAGE_H} * IMAGE_W;
  for_each_in_grid(batch * STEM_H * STEM_W * Filters, [&](i64 task) {
    const i64 unit = task % Filters, pixel = task / Filters;
    const i64 top = pixel / STEM_W % STEM_H * STEM_STRIDE - STEM_TOP,
              left = pixel % STEM_W * STEM_STRIDE - STEM_LEFT;
    const Stored* image = x + pixel / STEM_W / STEM_H * area * CHANNELS;
    float sum = to_float(bias[unit]);
    for (i64 row = larger<i64>(top, 0); row < smaller<i64>(top + STEM_SIZE, IMAGE_H); ++row) {
      for (i64 column = larger<i64>(left, 0); column < smaller<i64>(left + STEM_SIZE, IMAGE_W); ++column) {
        const Stored* taps = w + ((unit * STEM_SIZE + row - top) * STEM_SIZE + column - left) * CHANNELS;
        const i64 at = row * IMAGE_W + column;
        for (i64 c = 0; c < CHANNELS; ++c)
          sum =
              fmaf(to_float(image[STEM_PLANAR ? c * area + at : at * CHANNELS + c]), to_float(taps[c]), sum);
      }
    }
    y[task] = from_float<Stored>(activate<Kind>(sum));
  });
}
#endif

#ifdef FILTER_SIZE
template <class In, class Weight, int Channels, Activation Kind>
__global__ void naive_depthwise(i64 batch, const In* x, const Weight* w, const Weight* bias, Weight* y) {
  for_each_in_grid(batch * OUT_H * OUT_W * Channels, [&](i64 task) {
    const i64 channel = task % Channels, pixel = task / Channels, image = pixel / OUT_W / OUT_H;
    const i64 top = pixel / OUT_W % OUT_H * STRIDE - PAD_TOP, left = pixel % OUT_W * STRIDE - PAD_LEFT;
    float sum = to_float(bias[channel]);
    for (i64 row = larger<i64>(top, 0); row < smaller<i64>(top + FILTER_SIZE, HEIGHT); ++row) {
      for (i64 column = larger<i64>(left, 0); column < smaller<i64>(left + FILTER_SIZE, WIDTH); ++column) {
        sum = fmaf(to_float(x[((image * HEIGHT + row) * WIDTH + column) * Channels + channel]),
                   to_float(w[(channel * FILTER_SIZE + row - top) * FILTER_SIZE + column - left]), sum);
      }
    }
    y[task] = from_float<Weight>(activate<Kind>(sum));
  });
}
#endif

#ifdef SQUEEZE
constexpr i64 image_pixels = i64{OUT_H} * OUT_W;

/// Row by row, which keeps each sum short.
template <class In, int Channels>
__global__ void naive_mean(i64 batch, const In* values, float* means) {
  for_each_in_grid(batch * Channels, [&](i64 task) {
    const In* first = values + task / Channels * image_pixels * Channels + task % Channels;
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

template <class In, class Stored, int Channels>
__global__ void naive_gate(i64 batch, const Stored* gates, const In* values, Stored* y) {
  for_each_in_grid(batch * image_pixels * Channels, [&](i64 task) {
    const Stored gate = gates[task / Channels / image_pixels * Channels + task % Channels];
    y[task] = from_float<Stored>(to_float(values[task]) * to_float(gate));
  });
}
#endif

#ifdef EPSILON
template <class Element, int Width>
__global__ void naive_normalise(i64 rows, const Element* x, const Element* scale, const Element* bias,
                                Element* y) {
  for_each_in_grid(rows, [&](i64 row) {
    const auto value = [&](int channel) { return to_float(x[row * Width + channel]); };
    float sum = 0, squares = 0;
#pragma unroll 4
    for (int c = 0; c < Width; ++c) sum += value(c);
    const float mean = sum / Width;
#pragma unroll 4
    for (int c = 0; c < Width; ++c) squares = fmaf(value(c) - mean, value(c) - mean, squares);
    const float factor = rsqrtf(squares / Width + static_cast<float>(EPSILON));
#pragma unroll 4
    for (int c = 0; c < Width; ++c)
      y[row * Width + c] =
          from_float<Element>(fmaf((value(c) - mean) * factor, to_float(scale[c]), to_float(bias[c])));
  });
}
#endif
