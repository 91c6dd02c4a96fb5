// What a layer norm needs to know of a row of 16-bit values.
#pragma once

#include "common/device/numeric.cuh"

struct alignas(8) Statistics {
  float mean, factor;

  /// From the sums of the values and of their squares. The values have at most 11 bits, so in f32 the
  /// variance loses far less to a large mean than their own rounding did.
  template <int Count>
  __device__ __forceinline__ static Statistics of(float sum, float squares) {
    // The correction makes the mean of equal values exact, without the branches of a division.
    const float rough = sum * (1.0f / Count), mean = fmaf(fmaf(-rough, Count, sum), 1.0f / Count, rough);
    const float variance = larger_or_nan(fmaf(-mean, sum, squares) * (1.0f / Count), 0.0f);
    return {mean, rsqrtf(variance + static_cast<float>(EPSILON))};
  }

  __device__ __forceinline__ float normalised(float value) const { return (value - mean) * factor; }
};
