// What happens to a sum before it is rounded and stored. Every family of every plugin calls this.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/epilogue_operands.cuh"

struct Unscaled {
  __device__ float scale() const { return 1; }
};

/// activation(expression(scale * sum + bias, operands)). A family reads the scale, the offsets and the
/// operands whenever that suits it best.
template <class Bias, Activation Kind = Activation::ACTIVATION, bool HasBias = HAS_BIAS,
          class Scales = Unscaled, class Operands = NoOperands>
struct Epilogue : Scales, Operands {
  /// What a kernel can take in place of the struct.
  using Argument = typename Operands::template Passed<Bias, Epilogue>;

  /// Whether a pool may take the largest sum, and finish only that one.
  static constexpr bool commutes_with_pool = has_trait(Kind, activation::never_falls);

  /// The operands that are as large as the output, and the first of them, which Hopper loads by TMA.
  static constexpr unsigned per_output = Operands::of_kind(OperandKind::output),
                            first_per_output = per_output & -per_output;

  const Bias* bias;  ///< Null without `HasBias`.

  __device__ Epilogue(const Bias* biases = nullptr) : bias(biases) {}

  __device__ float offset(i64 channel) const { return HasBias ? to_float(bias[channel]) : 0.0f; }

  /// Those of neighbouring channels, in one load.
  template <int Count>
  __device__ __forceinline__ Packet<Bias, Count> offsets(i64 first_channel) const {
    return HasBias ? load_packet<Count>(bias + first_channel) : Packet<Bias, Count>{};
  }

  __device__ __forceinline__ float operator()(float sum, float offset, float scale,
                                              const OperandValues& operands) const {
    if constexpr (is_same<Scales, Unscaled>) return (*this)(HasBias ? sum + offset : sum, operands);
    return (*this)(HasBias ? fmaf(sum, scale, offset) : sum * scale, operands);
  }

  /// For a sum that began at its offset.
  __device__ __forceinline__ float operator()(float sum, const OperandValues& operands) const {
    return activate<Kind>(Operands::evaluate(sum, operands.at));
  }

  /// The same for one output, whose operands it loads.
  __device__ __forceinline__ float at(i64 output, float sum, float offset, float scale = 1) const {
    OperandValues operands[1];
    this->load(operands, output);
    return (*this)(sum, offset, scale, operands[0]);
  }

  // ---- Without operands

  __device__ __forceinline__ float operator()(float sum, float offset, float scale = 1) const
      requires(!Operands::has_expression) {
    return (*this)(sum, offset, scale, {});
  }

  __device__ __forceinline__ float operator()(float sum) const requires(!Operands::has_expression) {
    return activate<Kind>(sum);
  }

  /// For sm_80 and later, where ptxas merges this form of relu with a rounding to 16 bits.
  __device__ __forceinline__ float with_merged_relu(float sum, float offset) const {
    return Kind == Activation::relu ? larger_or_nan(HasBias ? sum + offset : sum, 0.0f)
                                    : (*this)(sum, offset);
  }
};

/// Shares among `threads` the requests that bring some large operands of a tile into L2, long before it is
/// stored. The tile has `rows` runs of `columns` outputs, `pitch` apart.
template <unsigned Which, class Out, int MostColumns, class Finish>
__device__ __forceinline__ void prefetch_operands(const Finish& finish, i64 first, i64 pitch, int rows,
                                                  int columns, unsigned thread, int threads) {
  constexpr unsigned line = 128 / sizeof(Out), lines = ceil_div(MostColumns, line);
  if constexpr (Which != 0) {
#pragma unroll 1
    for (unsigned i = thread; static_cast<int>(i / lines) < rows; i += threads) {
      const int column = i % lines * line;
      if (column < columns) finish.template prefetch<Which>(first + i / lines * pitch + column);
    }
  }
}
