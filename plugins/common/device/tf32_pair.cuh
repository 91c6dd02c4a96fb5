// Products of f32 on tensor cores. One keeps about 21 bits, so it suits sums that are long enough to lose
// more than that in plain f32.
//
// A factor is split into a pair of tf32 values, high and low. Three products of those stand in for the f32
// product, and low * low is left out. Tensor cores truncate as they add. So a few terms at a time
// go into fresh sums, with the small products first, and those are then added in f32.
//
// Tensor cores would drop bits of a tiny factor, so all factors are scaled up until none is tiny. Then only
// one thing can go wrong: an infinity, a NaN or a huge value makes its sums infinite or NaN. Such a sum is
// *lost*, and is computed again with plain multiply-adds.
#pragma once

#include "common/device/numeric.cuh"

namespace tf32_pair {

/// It makes the least f32 a normal number.
constexpr float scale = 0x1p24f;

/// The pairs of `Count` factors, as the words that tensor cores take.
template <int Count>
struct Pairs {
  unsigned high[Count], low[Count];
};

/// Veltkamp's method: adding 2^13 times a value to it rounds it to 11 bits. The other steps are exact.
template <int Count>
__device__ __forceinline__ Pairs<Count> split(const unsigned (&factors)[Count]) {
  Pairs<Count> pairs;
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const float x = __uint_as_float(factors[i]);
    const float high = __fmaf_rn(x, -8192 * scale, __fmul_rn(x, 8193 * scale));
    pairs.high[i] = __float_as_uint(high);
    pairs.low[i] = __float_as_uint(__fmaf_rn(x, scale, -high));
  }
  return pairs;
}

struct PacketOfPairs {
  Packet<float, 4> high, low;
};

__device__ __forceinline__ PacketOfPairs split(Packet<float, 4> factors) {
  return same_bits<PacketOfPairs>(split(same_bits<Packet<unsigned, 4>>(factors).at));
}

/// Stores a weight of any type. An f32 is split, and its low value goes `distance` further on.
template <class Element>
__device__ __forceinline__ void pack(Element* to, i64 distance, Element weight) {
  if constexpr (is_same<Element, f32>) {
    const Pairs<1> pair = split<1>({__float_as_uint(weight)});
    to[0] = __uint_as_float(pair.high[0]);
    to[distance] = __uint_as_float(pair.low[0]);
  } else {
    *to = weight;
  }
}

__device__ __forceinline__ void add_fresh(float& sum, float fresh) {
  sum = fmaf(fresh, 1 / (scale * scale), sum);
}

__device__ __forceinline__ bool is_lost(float sum) {
  return !isfinite(sum);
}

/// It takes one instruction for each sum. Their total is finite only if they all are.
template <int Count>
__device__ __forceinline__ bool may_have_lost(const float* sums) {
  float totals[4] = {};
#pragma unroll
  for (int i = 0; i < Count; ++i) totals[i % 4] += sums[i];
  return is_lost((totals[0] + totals[1]) + (totals[2] + totals[3]));
}

/// What replaces a lost sum. `factors(k)` gives both factors of a term.
template <class Factors>
__device__ __forceinline__ float plain_sum(int first, int end, Factors factors) {
  constexpr int burst = 4;
  float sum = 0;
#pragma unroll 1
  for (int k = first; k < end && sum == sum; k += burst) {  // No later term can change a NaN.
#pragma unroll
    for (int i = 0; i < burst; ++i) {
      const float2 term = k + i < end ? factors(k + i) : float2{};
      sum = fmaf(term.x, term.y, sum);
    }
  }
  return sum;
}

}  // namespace tf32_pair
