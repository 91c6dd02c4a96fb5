// Turns a flat index into coordinates.
#pragma once

/// Takes the fastest-changing digit off `index`.
template <unsigned Base>
__device__ __forceinline__ int next_digit(unsigned& index) {
  const int digit = index % Base;
  index /= Base;
  return digit;
}
