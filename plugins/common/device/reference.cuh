// What the reference kernels share. The families use none of its arithmetic, so a mistake there cannot hide
// here.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "activation_table.cuh"
#ifdef WIDE_EPILOGUE
#include "formula_reference.cuh"
#endif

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

/// Where each kind of an epilogue's operand has its value for one output.
struct Place {
  Index output, row, channel, image_channel, scalar = 0;
};

/// What the activation gets. The bias may be null.
template <class Bias>
__device__ double finish(double sum, const Bias* bias, const Place& place) {
  return sum + (bias ? widen(bias[place.channel]) : 0.0);
}

#ifdef WIDE_EPILOGUE
using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

/// Takes the place of the bias. epilogue_operands.cuh explains the macros.
template <class Bias>
struct Epilogue {
  Index unused;
#define OPERAND(i, kind, Element) const Element* operand_##i;
  OPERANDS
#undef OPERAND
  const Bias* bias;
};

template <class Bias>
__device__ double finish(double sum, const Epilogue<Bias>& epilogue, const Place& place) {
#define OPERAND(i, kind, Element) widen(epilogue.operand_##i[place.kind]),
  const double acc = finish(sum, epilogue.bias, place), operand[] = {OPERANDS 0};
#undef OPERAND
  return WIDE_EPILOGUE;
}
#endif

/// Keeps a template's argument from being deduced.
template <class Given>
struct Just {
  using Type = Given;
};

// A thread takes every `thread_count()`-th output, so a grid of any size covers them all.
__device__ inline Index thread_index() {
  return static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
}
__device__ inline Index thread_count() {
  return static_cast<Index>(gridDim.x) * blockDim.x;
}

}  // namespace reference
