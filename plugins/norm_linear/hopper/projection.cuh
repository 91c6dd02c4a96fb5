// The product of the Hopper families, and the packing of its weights.
#pragma once

#define WGMMA_WIDTH PASS_N
#define HAS_BIAS true
#include "norm_linear/hopper/pair_writer.cuh"

struct Projection : hopper::ProductDefaults {
  using Element = DTYPE;
  using Out = DTYPE;
  using Finish = Select<HAS_PAIRS, PairOperands, Epilogue<DTYPE>>::Type;
  static constexpr int n = N, k = K, pitch = N, axes_of_a = 2;
  static constexpr bool preloads_b = true;
};

/// The sum of `value` over each `Lanes` lanes that lie so far `Apart`.
template <int Lanes = 32, int Apart = 1>
__device__ __forceinline__ float sum_of_lanes(float value) {
#pragma unroll
  for (int distance = Apart; distance < Lanes * Apart; distance *= 2)
    value += __shfl_xor_sync(~0U, value, distance);
  return value;
}

/// A warp packs the weights of one column. With FOLDS they take in the norm's scale and bias. For a layer
/// norm they also lose their mean, which does the same to a sum as if the row had lost its own.
__global__ void __launch_bounds__(32)
    norm_linear_pack(const Element* w, const Element* bias, const Element* second_w,
                     const Element* second_bias, const Element* norm_scale, const Element* norm_bias,
                     Element* packed_w, Element* packed_bias) {
  constexpr int pitch = round_up(CHANNELS, 64);
  const int column = blockIdx.x;
  const bool is_first = !HAS_PAIRS || column % 2 == 0;
  const Pair pair(pair_in(column));
  const i64 unit = !HAS_PAIRS ? column : is_first ? pair.first : pair.second;
  const Element* const row = (is_first ? w : second_w) + unit * CHANNELS;
  const auto scaled = [&](int term) {
    return to_float(row[term]) * (FOLDS ? to_float(norm_scale[term]) : 1);
  };

  float total = 0, offset = 0;
  for (int term = threadIdx.x; FOLDS && term < CHANNELS; term += 32) {
    total += scaled(term);
    offset += to_float(row[term]) * to_float(norm_bias[term]);
  }
  const float mean = IS_RMS ? 0 : sum_of_lanes(total) / CHANNELS;
  offset = sum_of_lanes(offset) + to_float((is_first ? bias : second_bias)[unit]);
  for (int term = threadIdx.x; term < pitch; term += 32)
    packed_w[i64{column} * pitch + term] = from_float<Element>(term < CHANNELS ? scaled(term) - mean : 0);
  if (threadIdx.x == 0) packed_bias[column] = from_float<Element>(offset);
}
