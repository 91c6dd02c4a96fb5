// The stages of the fused blocks' references. Each sums in f64, and keeps its results as f32.
#pragma once

#include "../reference.cuh"

namespace reference {

/// The value that a buffer of `Element` would hold.
template <class Element>
__device__ float rounded_as(double value) {
  return static_cast<float>(static_cast<Element>(static_cast<float>(value)));
}

/// y = activation((x w^T + bias) * scale + residual), rounded as a `Stored` would be.
template <class In, class Weight, class Stored, int Inputs, int Outputs, Activation Kind>
__global__ void linear_reference(Index rows,
                                 const In* x,             // [rows, Inputs]
                                 const Weight* w,         // [Outputs, Inputs]
                                 const Weight* bias,      // [Outputs]
                                 const float* scale,      // [Outputs], or null
                                 const Weight* residual,  // [rows, Outputs], or null
                                 float* y) {              // [rows, Outputs]
  for (Index task = thread_index(); task < rows * Outputs; task += thread_count()) {
    const Index row = task / Outputs, unit = task % Outputs;
    double sum = widen(bias[unit]);
    for (Index k = 0; k < Inputs; ++k) sum += widen(x[row * Inputs + k]) * widen(w[unit * Inputs + k]);
    if (scale) sum *= scale[unit];
    if (residual) sum += widen(residual[task]);
    y[task] = rounded_as<Stored>(activate(Kind, sum));
  }
}

#ifdef STEM_SIZE
template <class Stored, int Filters, Activation Kind>
__global__ void stem_reference(Index batch,
                               const Stored* x,     // [batch, IMAGE_H, IMAGE_W, CHANNELS], or nchw
                               const Stored* w,     // [Filters, STEM_SIZE, STEM_SIZE, CHANNELS]
                               const Stored* bias,  // [Filters]
                               float* y) {          // [batch, STEM_H, STEM_W, Filters]
  for (Index task = thread_index(); task < batch * STEM_H * STEM_W * Filters; task += thread_count()) {
    const Index unit = task % Filters, column = task / Filters % STEM_W;
    const Index row = task / Filters / STEM_W % STEM_H, image = task / Filters / STEM_W / STEM_H;
    double sum = widen(bias[unit]);
    for (Index tap = 0; tap < STEM_SIZE * STEM_SIZE; ++tap) {
      const Index in_row = row * STEM_STRIDE + tap / STEM_SIZE - STEM_TOP;
      const Index in_column = column * STEM_STRIDE + tap % STEM_SIZE - STEM_LEFT;
      if (in_row < 0 || in_row >= IMAGE_H || in_column < 0 || in_column >= IMAGE_W) continue;
      for (Index c = 0; c < CHANNELS; ++c) {
        const Index at = STEM_PLANAR ? ((image * CHANNELS + c) * IMAGE_H + in_row) * IMAGE_W + in_column
                                     : ((image * IMAGE_H + in_row) * IMAGE_W + in_column) * CHANNELS + c;
        sum += widen(x[at]) * widen(w[(unit * STEM_SIZE * STEM_SIZE + tap) * CHANNELS + c]);
      }
    }
    y[task] = rounded_as<Stored>(activate(Kind, sum));
  }
}
#endif

#ifdef FILTER_SIZE
/// y = activation(depthwise(x, w) + bias), rounded as the weights are.
template <class In, class Weight, int Channels, Activation Kind>
__global__ void depthwise_reference(Index batch,
                                    const In* x,         // [batch, HEIGHT, WIDTH, Channels]
                                    const Weight* w,     // [Channels, FILTER_SIZE, FILTER_SIZE]
                                    const Weight* bias,  // [Channels]
                                    float* y) {          // [batch, OUT_H, OUT_W, Channels]
  for (Index task = thread_index(); task < batch * OUT_H * OUT_W * Channels; task += thread_count()) {
    const Index channel = task % Channels, column = task / Channels % OUT_W;
    const Index row = task / Channels / OUT_W % OUT_H, image = task / Channels / OUT_W / OUT_H;
    double sum = widen(bias[channel]);
    for (Index r = 0; r < FILTER_SIZE; ++r) {
      for (Index s = 0; s < FILTER_SIZE; ++s) {
        const Index in_row = row * STRIDE + r - PAD_TOP, in_column = column * STRIDE + s - PAD_LEFT;
        if (in_row < 0 || in_row >= HEIGHT || in_column < 0 || in_column >= WIDTH) continue;
        sum += widen(x[((image * HEIGHT + in_row) * WIDTH + in_column) * Channels + channel]) *
               widen(w[(channel * FILTER_SIZE + r) * FILTER_SIZE + s]);
      }
    }
    y[task] = rounded_as<Weight>(activate(Kind, sum));
  }
}
#endif

#ifdef SQUEEZE
template <class In, int Channels>
__global__ void mean_reference(Index batch,
                               const In* values,  // [batch, OUT_H, OUT_W, Channels]
                               float* means) {    // [batch, Channels]
  const Index pixels = Index{OUT_H} * OUT_W;
  for (Index task = thread_index(); task < batch * Channels; task += thread_count()) {
    double sum = 0;
    for (Index pixel = 0; pixel < pixels; ++pixel)
      sum += widen(values[(task / Channels * pixels + pixel) * Channels + task % Channels]);
    means[task] = static_cast<float>(sum / static_cast<double>(pixels));
  }
}

template <class In, class Stored, int Channels>
__global__ void gate_reference(Index batch,
                               const float* gates,  // [batch, Channels]
                               const In* values,    // [batch, OUT_H, OUT_W, Channels]
                               float* y) {          // Like values, and may be the same.
  const Index image_length = Index{OUT_H} * OUT_W * Channels;
  for (Index task = thread_index(); task < batch * image_length; task += thread_count())
    y[task] =
        rounded_as<Stored>(widen(values[task]) * gates[task / image_length * Channels + task % Channels]);
}
#endif

#ifdef EPSILON
/// A layer norm.
template <class Weight, int Width>
__global__ void normalise_reference(Index rows,
                                    const float* x,       // [rows, Width]
                                    const Weight* scale,  // [Width]
                                    const Weight* bias,   // [Width]
                                    float* y) {           // Like x.
  for (Index row = thread_index(); row < rows; row += thread_count()) {
    const float* values = x + row * Width;
    double sum = 0, squares = 0;
    for (Index c = 0; c < Width; ++c) sum += values[c];
    const double mean = sum / Width;
    for (Index c = 0; c < Width; ++c) squares += (values[c] - mean) * (values[c] - mean);
    const double deviation = sqrt(squares / Width + EPSILON);
    for (Index c = 0; c < Width; ++c)
      y[row * Width + c] =
          static_cast<float>((values[c] - mean) / deviation * widen(scale[c]) + widen(bias[c]));
  }
}
#endif

}  // namespace reference
