// The packed network, which is an image of what wgmma reads from shared memory.
//
// A layer is a run of panels. A panel has a swizzled line of 64 terms for each unit. A layer that has too
// many units for a thread's registers takes several passes, each with its own panels. The biases of all
// layers follow, in f32.
#pragma once

#include "common/device/wgmma.cuh"
#include "mlp/fused.cuh"

constexpr int step_terms = 16, panel_steps = 4, panel_terms = panel_steps * step_terms;

__device__ constexpr int steps_of(int layer) {
  return ceil_div(width(layer), step_terms);
}
__device__ constexpr int panels_of(int layer) {
  return ceil_div(steps_of(layer), panel_steps);
}
/// In one pass.
__device__ constexpr int units_of(int layer) {
  constexpr int units[] = {PASS_UNITS};
  return units[layer];
}
__device__ constexpr int passes_of(int layer) {
  return ceil_div(width(layer + 1), units_of(layer));
}
__device__ constexpr int panel_bytes_of(int layer) {
  return units_of(layer) * line_bytes;
}

__device__ constexpr int weight_bytes_before(int layer) {
  int bytes = 0;
  for (int i = 0; i < layer; ++i) bytes += passes_of(i) * panels_of(i) * panel_bytes_of(i);
  return bytes;
}
__device__ constexpr int biases_before(int layer) {
  int count = 0;
  for (int i = 0; i < layer; ++i) count += passes_of(i) * units_of(i);
  return count;
}
constexpr int weight_bytes = weight_bytes_before(LAYERS), bias_bytes = biases_before(LAYERS) * sizeof(float);

/// A lane has two columns of every eight. The last layer's units are shuffled so that these are runs of
/// OUTPUT_RUN neighbours in y.
__device__ constexpr int output_in_column(int column) {
  const int within = column % (4 * OUTPUT_RUN);
  return column - within + within % 8 / 2 * OUTPUT_RUN + within / 8 * 2 + within % 2;
}

template <int Layer, class Bias>
__global__ void pack_layer(const DTYPE* w, const Bias* bias, char* packed) {
  constexpr int units = units_of(Layer), panels = panels_of(Layer), first_bias = biases_before(Layer);
  constexpr int begin = weight_bytes_before(Layer), end = weight_bytes_before(Layer + 1);
  const PaddedLayer<Layer, Bias> layer{w, bias};
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; 2 * i < end - begin; i += gridDim.x * blockDim.x) {
    const int line = i / panel_terms, panel = line / units;
    const int column = panel / panels * units + line % units;
    const int unit = Layer == last_layer ? output_in_column(column) : column;
    const int term = panel % panels * panel_terms + i % panel_terms;
    *reinterpret_cast<DTYPE*>(packed + swizzled<line_bytes>(begin + 2 * i)) = layer.weight(unit, term);
    if (term == 0) reinterpret_cast<float*>(packed + weight_bytes)[first_bias + column] = layer.bias(unit);
  }
}
