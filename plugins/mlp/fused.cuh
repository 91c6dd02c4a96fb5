// What the kernels that carry rows through a whole network have in common.
#pragma once

#include "common/device/epilogue.cuh"
#include "common/device/optional_overlap.cuh"

constexpr int last_layer = LAYERS - 1;

/// Layer i reads `width(i)` values of a row and writes `width(i + 1)`.
__device__ constexpr int width(int i) {
  constexpr int widths[] = {WIDTHS};
  return widths[i];
}

/// The biases are packed in f32.
using FinishHidden = Epilogue<float>;
using FinishOutput = Epilogue<float, Activation::none, HAS_BIAS, Unscaled, LayerOperands>;

/// Two sums as hidden values, the first in the low half. For relu, the rounding does it all.
template <class Element = DTYPE>
__device__ __forceinline__ unsigned activated_pair(float first, float second) {
  const FinishHidden finish;
  unsigned pair;
  if constexpr (Activation::ACTIVATION != Activation::relu) {
    pair = same_bits<unsigned>(pair_from_floats<Element>(finish(first), finish(second)));
  } else if constexpr (is_same<Element, f16>) {
    asm("cvt.rn.relu.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  } else {
    asm("cvt.rn.relu.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
  }
  return pair;
}

/// A layer's parameters as the user has them, with zeros all round. A padding unit must still be cleared,
/// since an infinite input times a zero is a NaN.
template <int Layer, class Bias>
struct PaddedLayer {
  static constexpr int inputs = width(Layer), outputs = width(Layer + 1);
  const DTYPE* weights;
  const Bias* biases;

  __device__ DTYPE weight(int unit, int term) const {
    return unit < outputs && term < inputs ? weights[unit * inputs + term] : from_float<DTYPE>(0.0f);
  }
  __device__ float bias(int unit) const { return HAS_BIAS && unit < outputs ? to_float(biases[unit]) : 0.0f; }
};
