// The activations, within a few units in the last place of f32 at 1. Like PyTorch's, they pass a NaN on. They
// have no branches and no divisions, since an epilogue may have only a few cycles for each output.
#pragma once

enum class Activation { none, relu, tanh, sigmoid, silu, gelu, gelu_tanh };

namespace activation {

constexpr float log2_e = 1.44269504f;

__device__ __forceinline__ float relu(float x) {
  return x < 0.0f ? 0.0f : x;
}

__device__ __forceinline__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// 1 / (1 + 2^x)
__device__ __forceinline__ float falling_logistic(float x) {
  x = 1.0f + power_of_two(x);
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// t * P(Z > t) for a standard normal Z, within 1.4e-7. The polynomial is a minimax fit of log2 P on [0, 6].
/// It goes on falling up to 14, where the result is 0.
__device__ __forceinline__ float gelu_shortfall(float t) {
  constexpr float coefficients[] = {2.76637511e-5f, -7.20492972e-4f, 7.91633315e-3f, -5.31510971e-2f,
                                    -0.458969831f,  -1.15113676f,    -0.999999344f};
  t = fminf(t, 14.0f);
  float log_tail = coefficients[0];
#pragma unroll
  for (int i = 1; i < 7; ++i) log_tail = fmaf(log_tail, t, coefficients[i]);
  return t * power_of_two(log_tail);
}

}  // namespace activation

template <Activation Kind>
__device__ __forceinline__ float activate(float x) {
  using namespace activation;
  if constexpr (Kind == Activation::relu) {
    return relu(x);
  } else if constexpr (Kind == Activation::tanh) {
    return tanhf(x);
  } else if constexpr (Kind == Activation::sigmoid) {
    return falling_logistic(-log2_e * x);
  } else if constexpr (Kind == Activation::silu) {
    return x * falling_logistic(-log2_e * x);
  } else if constexpr (Kind == Activation::gelu) {
    return relu(x) - gelu_shortfall(fabsf(x));
  } else if constexpr (Kind == Activation::gelu_tanh) {
    constexpr float slope = -2 * 0.79788456f * log2_e;  // (1 + tanh(u)) / 2 is the logistic of 2u.
    return x * falling_logistic(x * fmaf(x * x, 0.044715f * slope, slope));
  } else {
    return x;
  }
}
