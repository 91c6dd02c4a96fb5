// What turns a sum into an element of C.
#pragma once

#include "common/device/epilogue.cuh"

/// They are null unless the operands are of e4m3.
struct Scales {
  const float *of_a, *of_b;

  __device__ float scale() const { return is_same<DTYPE, e4m3> ? *of_a * *of_b : 1.0f; }
};

/// The `finish` argument.
using Finish = Epilogue<OUT_DTYPE, Activation::ACTIVATION, HAS_BIAS, Scales, LayerOperands>;
