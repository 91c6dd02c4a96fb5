// What the f64 code of a user's expression calls. See `Expression::reference_code`.
#pragma once

#include "activation_table.cuh"

namespace formula::wide {

__device__ inline double as_f32(double x) {
  return static_cast<float>(x);
}

__device__ inline double least(double a, double b) {
  return a != a || b != b ? a + b : fmin(a, b);
}

__device__ inline double most(double a, double b) {
  return a != a || b != b ? a + b : fmax(a, b);
}

template <activation::Activation Kind>
__device__ double activate(double x) {
#define APPLY(name, aliases, traits, formula, definition) \
  if constexpr (Kind == activation::Activation::name) return definition;
  TILESMITH_ACTIVATIONS(APPLY)
#undef APPLY
}

}  // namespace formula::wide
