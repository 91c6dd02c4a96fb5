#pragma once

#include "core/import/model.hpp"

namespace tilesmith::importing {

/// A tensor with at most this many elements may be part of a shape's arithmetic.
inline constexpr std::int64_t kMostFolded = 64;

struct Operand {
  std::optional<Shape> shape;
  std::optional<std::vector<double>> values;
};

/// The values of a node's output of this `shape`, if it is of the arithmetic that exporters use to
/// compute shapes. ONNX's own inference does not follow that.
std::optional<std::vector<double>> fold(const Node& node, const std::vector<Operand>& operands,
                                        const Shape& shape, bool is_integer);

}  // namespace tilesmith::importing
