#pragma once

#include <string>
#include <vector>

#include "plugins/common/types.hpp"

namespace tilesmith::plugin::formula {

// clang-format off
enum class Op {
  number, variable,
  add, subtract, multiply, divide, power, negate,
  less, less_equal, equal, not_equal, select,
  abs, min, max, exp, log, sqrt, rsqrt, erf, floor, ceil, round, sin, cos, activation,
};
// clang-format on

/// It holds none of the user's text, so no code that is made from it can.
struct Node {
  Op op;
  std::vector<Node> operands;  ///< For `select`: the condition, then the values if it holds and if not.
  float number = 0;
  std::size_t variable = 0;
  Activation activation = Activation::none;

  bool operator==(const Node&) const = default;
};

/// Whether the smallest change in this operand can make the node's value jump. A kernel and its reference
/// then round each step of the operand alike, so that they land on the same side.
inline bool decides(const Node& node, std::size_t operand) {
  switch (node.op) {
    case Op::less:
    case Op::less_equal:
    case Op::equal:
    case Op::not_equal:
    case Op::floor:
    case Op::ceil:
    case Op::round:
      return true;
    default:
      return node.op == Op::select && operand == 0;
  }
}

/// Throws a BadProblem that blames `key`.
Node parse(const std::string& key, const std::string& text, const std::vector<std::string>& names);

}  // namespace tilesmith::plugin::formula
