#pragma once

#include "models/onnx/tensor_data.hpp"

namespace tilesmith::importing {

/// A tensor with at most this many elements may be part of a shape's arithmetic.
inline constexpr std::int64_t kMostFolded = 64;
/// And one with this many may be a table that is made with the same arithmetic.
inline constexpr std::int64_t kMostInTable = 1 << 18;

/// What is known of a tensor before the model runs.
struct Operand {
  int type = onnx::TensorProto::UNDEFINED;
  std::optional<Shape> shape;
  std::optional<Elements> values;
};

/// The values of a valid node's `output`, if it is of the arithmetic that exporters use to compute shapes.
/// ONNX's own inference follows only some of that. There is an operand for each input, also an omitted one.
std::optional<Elements> fold(const Node& node, const std::vector<Operand>& operands, const Operand& output);

}  // namespace tilesmith::importing
