// For many rows: a launch for the norm, and one product that gives both sums of each pair.
#include "norm_linear/hopper/projection.cuh"

// ---- The norm, with a block for each row

constexpr int norm_threads = 32 * NORM_WARPS, norm_items = ceil_div(CHANNELS / 8, norm_threads);

__device__ __forceinline__ int channel_of(int item) {
  return 8 * (item * norm_threads + threadIdx.x);
}

__device__ __forceinline__ void load_row(Packet<Element, 8> (&to)[norm_items], const Element* row) {
#pragma unroll
  for (int item = 0; item < norm_items; ++item)
    to[item] = load_packet<8>(row + smaller(channel_of(item), CHANNELS - 8));
}

/// The mean of `term(x)` over the row. Each `Term` has shared memory of its own.
template <class Term>
__device__ __forceinline__ float mean_of(const Packet<Element, 8> (&x)[norm_items], Term term) {
  float sum = 0;
#pragma unroll
  for (int item = 0; item < norm_items; ++item) {
    const Values<8> values = widened(x[item]);
    float part = 0;
#pragma unroll
    for (const float value : values.at) part += term(value);
    sum += channel_of(item) < CHANNELS ? part : 0;
  }
  sum = sum_of_lanes(sum);
  if constexpr (NORM_WARPS > 1) {
    __shared__ float totals[NORM_WARPS];
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll
    for (const float total : totals) sum += total;
  }
  return sum * (1.0f / CHANNELS);
}

__global__ void __launch_bounds__(norm_threads)
    norm_linear_rows(const Element* x, const Element* scale, const Element* bias, Element* h) {
  Packet<Element, 8> row[norm_items], scales[norm_items], biases[norm_items];
  load_row(scales, scale);
  load_row(biases, bias);
  wait_for_previous_kernel();

  const i64 first = i64{blockIdx.x} * CHANNELS;
  load_row(row, x + first);
  const float mean = IS_RMS ? 0 : mean_of(row, [](float value) { return value; });
  const float variance = mean_of(row, [mean](float value) { return (value - mean) * (value - mean); });
  const float factor = rsqrtf(variance + static_cast<float>(EPSILON));
#pragma unroll
  for (int item = 0; item < norm_items; ++item) {
    Values<8> values = widened(row[item]);
    const Values<8> times = widened(scales[item]), plus = widened(biases[item]);
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] = fmaf((values.at[i] - mean) * factor, times.at[i], plus.at[i]);
    if (channel_of(item) < CHANNELS)
      store_global_packet(h + first + channel_of(item), narrowed<Element>(values));
  }
}

// ---- The product

DEFINE_TILING()
using Plan = hopper::Plan<Projection, Tiling>;

__global__ void __launch_bounds__(THREADS, 1)
    norm_linear_wgmma(i64 rows, const __grid_constant__ TensorMap h, const __grid_constant__ TensorMap w,
                      const Element* packed_w, const Element* packed_bias, const Element* cosines,
                      const Element* sines, Element* y) {
  hopper::run_product<Plan, PairWriter<Plan>>(rows, h, w, packed_w, {packed_bias, cosines, sines}, y, 0,
                                              [] {});
}
