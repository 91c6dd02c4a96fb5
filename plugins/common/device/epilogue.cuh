// What happens to a sum before it is rounded and stored. Every family of every plugin calls this.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/numeric.cuh"

struct Unscaled {
  __device__ float scale() const { return 1; }
};

/// activation(scale * sum + bias). A family reads the scale and the offsets whenever that suits it best.
template <class Bias, Activation Kind = Activation::ACTIVATION, bool HasBias = HAS_BIAS,
          class Scales = Unscaled>
struct Epilogue : Scales {
  /// A kernel that overlaps no other takes this in place of the struct, so that its loads may be hoisted.
  using Argument = const Bias* __restrict__;

  /// Whether a pool may take the largest sum, and finish only that one.
  static constexpr bool commutes_with_pool = has_trait(Kind, activation::never_falls);

  const Bias* bias;  ///< Null without `HasBias`.

  __device__ Epilogue(const Bias* biases = nullptr) : bias(biases) {}

  __device__ float offset(i64 channel) const { return HasBias ? to_float(bias[channel]) : 0.0f; }

  /// Those of neighbouring channels, in one load.
  template <int Count>
  __device__ __forceinline__ Packet<Bias, Count> offsets(i64 first_channel) const {
    return HasBias ? load_packet<Count>(bias + first_channel) : Packet<Bias, Count>{};
  }

  __device__ __forceinline__ float operator()(float sum, float offset, float scale = 1) const {
    if constexpr (is_same<Scales, Unscaled>) return (*this)(HasBias ? sum + offset : sum);
    return (*this)(HasBias ? fmaf(sum, scale, offset) : sum * scale);
  }

  /// The same for sm_80 and later, where ptxas merges this form of relu with a rounding to 16 bits.
  __device__ __forceinline__ float with_merged_relu(float sum, float offset) const {
    return Kind == Activation::relu ? larger_or_nan(HasBias ? sum + offset : sum, 0.0f)
                                    : (*this)(sum, offset);
  }

  /// For a sum that began at its offset.
  __device__ __forceinline__ float operator()(float sum) const { return activate<Kind>(sum); }
};
