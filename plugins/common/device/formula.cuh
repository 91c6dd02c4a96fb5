// What the f32 code of a user's expression calls. See `Expression::kernel_code`.
#pragma once

#include "activation.cuh"
#include "formula_reference.cuh"

namespace formula {

// Unlike fminf and fmaxf, these pass a NaN on, as PyTorch does.
__device__ __forceinline__ float least(float a, float b) {
  return a < b || a != a ? a : b;
}

__device__ __forceinline__ float most(float a, float b) {
  return a > b || a != a ? a : b;
}

template <int Exponent>
__device__ __forceinline__ float power(float x) {
  if constexpr (Exponent < 0) {
    return power<-Exponent>(1 / x);
  } else if constexpr (Exponent == 0) {
    return 1;
  } else {
    return Exponent % 2 == 0 ? power<Exponent / 2>(x * x) : x * power<Exponent / 2>(x * x);
  }
}

template <Activation Kind>
__device__ __forceinline__ float activated(float x) {
  return activate<Kind>(x);
}

}  // namespace formula
