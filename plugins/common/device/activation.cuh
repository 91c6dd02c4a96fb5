// The activations, to full f32 precision. Like PyTorch's, they pass a NaN on.
#pragma once

enum class Activation { none, relu, tanh, sigmoid, silu, gelu, gelu_tanh };

template <Activation Kind>
__device__ __forceinline__ float activate(float x) {
  if constexpr (Kind == Activation::relu) {
    return x < 0.0f ? 0.0f : x;
  } else if constexpr (Kind == Activation::tanh) {
    return tanhf(x);
  } else if constexpr (Kind == Activation::sigmoid) {
    return 1.0f / (1.0f + expf(-x));
  } else if constexpr (Kind == Activation::silu) {
    return x / (1.0f + expf(-x));
  } else if constexpr (Kind == Activation::gelu) {
    return 0.5f * x * (1.0f + erff(0.70710678f * x));
  } else if constexpr (Kind == Activation::gelu_tanh) {
    return 0.5f * x * (1.0f + tanhf(0.79788456f * (x + 0.044715f * x * x * x)));
  } else {
    return x;
  }
}
