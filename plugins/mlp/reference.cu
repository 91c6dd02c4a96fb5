// One layer of the network, summed in f64. Hidden values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/reference.cuh"

enum class Rounding { f32, tf32, f16, bf16 };

__device__ inline float round_as(Rounding type, double value) {
  const auto single = static_cast<float>(value);
  if (type == Rounding::f16) return __half2float(__float2half_rn(single));
  if (type == Rounding::bf16) return __bfloat162float(__float2bfloat16_rn(single));
  if (type == Rounding::f32) return single;
  int exponent = 0;  // tf32 has 11 significant bits, and its ties go away from zero.
  const float fraction = frexpf(single, &exponent);
  return ldexpf(roundf(fraction * 2048), exponent - 11);
}

template <class In, class Weight, class Bias, int Inputs, int Outputs, reference::Activation Kind,
          Rounding Type, class Finish = const Bias*>
__global__ void mlp_reference(reference::Index batch,
                              const In* x,                                  // [batch, Inputs]
                              const Weight* w,                              // [Outputs, Inputs]
                              typename reference::Just<Finish>::Type bias,  // [Outputs], null, or an Epilogue
                              float* y) {                                   // [batch, Outputs]
  using namespace reference;
  for (Index task = thread_index(); task < batch * Outputs; task += thread_count()) {
    const Index row = task / Outputs, unit = task % Outputs;
    double sum = 0;
    for (Index k = 0; k < Inputs; ++k) sum += widen(x[row * Inputs + k]) * widen(w[unit * Inputs + k]);
    y[task] =
        round_as(Type, activate(Kind, finish(sum, bias, {.output = task, .row = row, .channel = unit})));
  }
}
