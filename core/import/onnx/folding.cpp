#include "core/import/onnx/folding.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace tilesmith::importing {
namespace {

using Values = std::vector<double>;

/// `count` values from `start`, which counts from the end if it is negative.
std::optional<Values> taken(const Values& from, double start, double step, std::int64_t count) {
  const auto size = static_cast<double>(from.size());
  start = std::clamp(start < 0 ? start + size : start, 0.0, std::max(size - 1, 0.0));
  Values values;
  for (double at = start; std::ssize(values) < count; at += step) {
    if (!(at >= 0 && at < size)) return std::nullopt;
    values.push_back(from[static_cast<std::size_t>(at)]);
  }
  return values;
}

/// Exporters rearrange a list of pads as a matrix.
std::optional<Values> fold_matrix(const Node& node, const std::vector<Values>& in, const Shape& from,
                                  const Shape& to) {
  if (node.op == "Reshape" || node.op == "Cast") return in[0];
  if (from.size() != 2 || to.size() != 2) return std::nullopt;
  std::array<Values, 2> places;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    for (std::int64_t i = 0; i < from[axis]; ++i)
      places[axis].push_back(static_cast<double>(i * (axis == 0 ? from[1] : 1)));
  }
  if (node.op == "Transpose" && node.integers("perm", {1, 0}) == Shape{1, 0}) {
    std::swap(places[0], places[1]);
  } else if (node.op == "Slice" && in.size() == 5 && in[1].size() == 1 && in[3].size() == 1 &&
             in[4].size() == 1) {
    const std::size_t axis = in[3][0] == 0 || in[3][0] == -2 ? 0 : 1;
    places[axis] = taken(places[axis], in[1][0], in[4][0], to[axis]).value_or(Values());
  } else {
    return std::nullopt;
  }
  Values values;
  for (const double row : places[0]) {
    for (const double column : places[1]) values.push_back(in[0].at(static_cast<std::size_t>(row + column)));
  }
  return values;
}

std::optional<double> fold_element(const Node& node, const Values& in, std::int64_t place) {
  static const std::set<std::string> keep_values{"Identity",  "Cast",    "Squeeze",
                                                 "Unsqueeze", "Reshape", "Expand"};
  const std::string& op = node.op;
  if (keep_values.contains(op)) return in[0];
  if (op == "ConstantOfShape") return node.number("value", 0);
  if (op == "Floor") return std::floor(in[0]);
  if (op == "Ceil") return std::ceil(in[0]);
  if (op == "Sqrt") return std::sqrt(in[0]);
  if (op == "Neg") return -in[0];
  if (in.size() == 3 && op == "Where") return in[0] != 0 ? in[1] : in[2];
  if (in.size() == 3 && op == "Range") return in[0] + static_cast<double>(place) * in[2];
  if (in.size() != 2) return std::nullopt;
  if (op == "Add") return in[0] + in[1];
  if (op == "Sub") return in[0] - in[1];
  if (op == "Mul") return in[0] * in[1];
  if (op == "Div") return in[0] / in[1];
  if (op == "Mod") return in[0] - in[1] * std::floor(in[0] / in[1]);
  if (op == "Min") return std::min(in[0], in[1]);
  if (op == "Max") return std::max(in[0], in[1]);
  if (op == "Equal") return in[0] == in[1] ? 1 : 0;
  return std::nullopt;
}

std::optional<Values> fold_values(const Node& node, const std::vector<Values>& in, std::int64_t count) {
  Values values;
  if (node.op == "Concat") {
    for (const Values& part : in) values.insert(values.end(), part.begin(), part.end());
    return values;
  }
  if (std::ranges::any_of(in, &Values::empty)) return std::nullopt;
  if (node.op == "Slice") {
    const double start = in.size() > 1 ? in[1][0] : node.number("starts", 0);
    return taken(in[0], start, node.input(4).empty() ? 1 : in.back()[0], count);
  }
  for (std::int64_t place = 0; place < count; ++place) {
    Values elements;
    for (const Values& operand : in) elements.push_back(operand[place % std::ssize(operand)]);
    const auto gathered =
        node.op == "Gather" && in.size() == 2 ? taken(in[0], elements[1], 1, 1) : std::nullopt;
    const auto element = gathered ? gathered->front() : fold_element(node, elements, place);
    if (!element) return std::nullopt;
    values.push_back(*element);
  }
  return values;
}

}  // namespace

std::optional<Values> fold(const Node& node, const std::vector<Operand>& operands, const Shape& shape,
                           bool is_integer) {
  const std::int64_t count = count_of(shape);
  if (operands.empty() || !operands[0].shape) return std::nullopt;
  if (node.op == "Shape")
    return taken({operands[0].shape->begin(), operands[0].shape->end()}, node.number("start", 0), 1, count);
  std::vector<Values> in;
  bool are_flat = true;
  for (const Operand& operand : operands) {
    if (!operand.values || !operand.shape) return std::nullopt;
    in.push_back(*operand.values);
    are_flat = are_flat && operand.shape->size() <= 1;
  }
  std::optional<Values> values =
      are_flat ? fold_values(node, in, count) : fold_matrix(node, in, *operands[0].shape, shape);
  if (!values || std::ssize(*values) != count) return std::nullopt;
  for (double& value : *values) value = is_integer ? std::trunc(value) : value;
  return values;
}

}  // namespace tilesmith::importing
