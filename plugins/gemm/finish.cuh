// What turns a sum into an element of C.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/numeric.cuh"

/// The `finish` argument. A pointer is null if the problem has no such buffer.
struct Finish {
  const float *scale_a, *scale_b;
  const OUT_DTYPE* bias;

  __device__ float scale() const { return is_same<DTYPE, e4m3> ? *scale_a * *scale_b : 1.0f; }
  __device__ float offset(i64 column) const { return HAS_BIAS ? to_float(bias[column]) : 0.0f; }

  /// Yet to be rounded.
  __device__ static float apply(float sum, float scale, float offset) {
    return activate<Activation::ACTIVATION>(HAS_BIAS ? fmaf(sum, scale, offset) : sum * scale);
  }
};
