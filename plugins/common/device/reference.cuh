// What the reference kernels share. The families use none of its arithmetic, so a mistake there cannot hide
// here.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "activation_table.cuh"

namespace reference {

using Index = long long;

using activation::Activation;

template <class Element>
__device__ double widen(Element x) {
  return static_cast<float>(x);
}

__device__ inline double activate(Activation kind, double x) {
#define APPLY(name, aliases, traits, formula, definition) \
  if (kind == Activation::name) return definition;
  TILESMITH_ACTIVATIONS(APPLY)
#undef APPLY
  return x;
}

// A thread takes every `thread_count()`-th output, so a grid of any size covers them all.
__device__ inline Index thread_index() {
  return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ inline Index thread_count() {
  return static_cast<Index>(gridDim.x) * blockDim.x;
}

}  // namespace reference
