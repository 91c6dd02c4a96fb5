// What the reference kernels share. The families use none of it, so a mistake there cannot hide here.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace reference {

using Index = long long;

enum class Activation { none, relu, tanh, sigmoid, silu, gelu, gelu_tanh };

template <class Element>
__device__ double widen(Element x) {
  return static_cast<float>(x);
}

__device__ inline double activate(Activation kind, double x) {
  const double pi = 3.14159265358979323846;
  switch (kind) {
    case Activation::none:
      return x;
    case Activation::relu:
      return x < 0 ? 0 : x;
    case Activation::tanh:
      return tanh(x);
    case Activation::sigmoid:
      return 1 / (1 + exp(-x));
    case Activation::silu:
      return x / (1 + exp(-x));
    case Activation::gelu:
      return x / 2 * erfc(-x / sqrt(2.0));
    case Activation::gelu_tanh:
      return x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x)));
  }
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
