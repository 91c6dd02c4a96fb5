// A residual or a user's expression, and the buffers that it reads. A layer that has one defines:
//   EPILOGUE             The expression, over `acc` and `operand[i]`.
//   OPERANDS             An OPERAND(i, kind, Element) for each operand.
//   OUTPUT_CHANNELS      The output is [any, OUTPUT_CHANNELS, OUTPUT_INNER].
//   OUTPUT_INNER
//   OUTPUT_IMAGE_SIZE    The outputs of one image, or 0 if that depends on the dynamic size.
//
// Each operand finds its value from the index of an output, so a family need not know their kinds. To load
// some at a better time or in a better way, it names sets of them, with a bit for each.
#pragma once

#include "common/device/async_copy.cuh"
#include "common/device/numeric.cuh"
#include "common/device/operand_kind.cuh"

#ifdef EPILOGUE
#include "common/device/formula.cuh"
#else
#define OPERANDS
#endif

/// The operands' values for one output.
struct OperandValues {
#define OPERAND(i, kind, Element) +1
  static constexpr int count = 0 OPERANDS;
#undef OPERAND
  float at[larger(count, 1)];
};

struct NoOperands {
  static constexpr bool has_expression = false;

  /// A kernel takes the bias alone, so that its loads may be hoisted.
  template <class Bias, class Whole>
  using Passed = const Bias* __restrict__;

  __device__ static constexpr unsigned of_kind(OperandKind) { return 0; }
  __device__ static float evaluate(float acc, const float*) { return acc; }

  template <unsigned Which = ~0U, int Count>
  __device__ void load(OperandValues (&)[Count], i64) const {}
  template <unsigned Which>
  __device__ void prefetch(i64) const {}
};

#ifndef EPILOGUE
using LayerOperands = NoOperands;
#else
struct LayerOperands {
  static constexpr bool has_expression = true;

  template <class Bias, class Whole>
  using Passed = Whole;

  i64 image_size;
#define OPERAND(i, kind, Element) const Element* operand_##i;
  OPERANDS
#undef OPERAND

  __device__ static constexpr unsigned of_kind(OperandKind wanted) {
#define OPERAND(i, kind, Element) | unsigned{OperandKind::kind == wanted} << i
    return 0 OPERANDS;
#undef OPERAND
  }

  __device__ __forceinline__ static float evaluate(float acc, const float* operand) {
    return EPILOGUE;
  }

  /// For `Count` neighbouring outputs from `first` on, which is a multiple of `Count`. They must exist.
  template <unsigned Which = ~0U, int Count>
  __device__ __forceinline__ void load(OperandValues (&values)[Count], i64 first) const {
#define OPERAND(i, kind, Element) \
  if constexpr (Which >> i & 1) load_one<OperandKind::kind>(values, i, operand_##i, first);
    OPERANDS
#undef OPERAND
  }

  /// Into L2.
  template <unsigned Which>
  __device__ __forceinline__ void prefetch(i64 output) const {
#define OPERAND(i, kind, Element) \
  if constexpr (Which >> i & 1) prefetch_to_l2(operand_##i + index_of<OperandKind::kind>(output));
    OPERANDS
#undef OPERAND
  }

 private:
  using Index = unsigned long long;
  static constexpr Index channels = OUTPUT_CHANNELS, inner = OUTPUT_INNER;

  template <OperandKind Kind>
  __device__ __forceinline__ Index index_of(Index output) const {
    if constexpr (Kind == OperandKind::scalar) return 0;
    if constexpr (Kind == OperandKind::output) return output;
    if constexpr (Kind == OperandKind::row) return output / (channels * inner) * inner + output % inner;
    if constexpr (Kind == OperandKind::channel) return output / inner % channels;
    if constexpr (Kind == OperandKind::image_channel) {
      return output / (OUTPUT_IMAGE_SIZE > 0 ? OUTPUT_IMAGE_SIZE : image_size) * channels +
             index_of<OperandKind::channel>(output);
    }
  }

  template <OperandKind Kind, int Count, class Element>
  __device__ __forceinline__ void load_one(OperandValues (&values)[Count], int i, const Element* data,
                                           Index first) const {
    // If the outputs lie in one line of the innermost axis, an operand either follows that axis or is
    // constant.
    constexpr bool is_in_line = (inner > 1 ? inner : channels) % Count == 0;
    constexpr bool follows_line = Kind != OperandKind::scalar && (Kind == OperandKind::row) == (inner > 1);
    if constexpr (Kind == OperandKind::output || (is_in_line && follows_line)) {
      const auto packet = load_packet<Count>(data + index_of<Kind>(first));
#pragma unroll
      for (int j = 0; j < Count; ++j) values[j].at[i] = to_float(packet.at[j]);
    } else {
#pragma unroll
      for (int j = 0; j < Count; ++j)
        values[j].at[i] = to_float(data[index_of<Kind>(first + (is_in_line ? 0 : j))]);
    }
  }
};
#endif
