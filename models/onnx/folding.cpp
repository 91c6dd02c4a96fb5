#include "models/onnx/folding.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "models/rounding.hpp"

namespace tilesmith::importing {
namespace {

using onnx::TensorProto;

/// Ends the folding of a node, as does an index that is out of range.
struct NotFolded : std::out_of_range {
  NotFolded() : std::out_of_range("not folded") {}
};

/// What a tensor of this type holds when it is given `value`.
Element held_as(int type, Element value) {
  if (type == TensorProto::BOOL) return value != 0 ? 1 : 0;
  if (type == TensorProto::DOUBLE) return static_cast<double>(value);
  if (!is_integer_type(type)) return rounded_to(dtype_name(type), static_cast<double>(value));
  const Element limit = type == TensorProto::INT32 ? 0x1p31 : 0x1p63;
  if (!(value >= -limit && value < limit)) throw NotFolded();
  return std::trunc(value);
}

/// `Number` is double for floats. Its result then rounds to f32 or less as if it had been computed in that.
template <class Number>
Element compute(const Node& node, const std::vector<Number>& in) {
  const std::string& op = node.op;
  const Number a = in.at(0);
  if (op == "Cast" || op == "CastLike" || op == "Expand") return a;
  if (op == "Floor") return std::floor(a);
  if (op == "Ceil") return std::ceil(a);
  if (op == "Sqrt") return std::sqrt(a);
  if (op == "Neg") return -a;
  if (op == "Abs") return std::abs(a);
  if (op == "Round") return std::nearbyint(a);
  if (op == "Reciprocal") return 1 / a;
  if (op == "Not") return a == 0 ? 1 : 0;
  if (op == "Min" || op == "And") return std::ranges::min(in);
  if (op == "Max" || op == "Or") return std::ranges::max(in);
  const Number b = in.at(1);
  if (op == "Add") return a + b;
  if (op == "Sub") return a - b;
  if (op == "Mul") return a * b;
  if (op == "Div") return a / b;
  if (op == "Equal") return a == b ? 1 : 0;
  if (op == "Where") return a != 0 ? b : in.at(2);
  if (op == "Less") return a < b ? 1 : 0;
  if (op == "Greater") return a > b ? 1 : 0;
  if (op == "LessOrEqual") return a <= b ? 1 : 0;
  if (op == "GreaterOrEqual") return a >= b ? 1 : 0;
  if (op != "Mod") throw NotFolded();
  const Number rest = std::fmod(a, b);
  return node.number("fmod", 0) == 0 && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// Gives one element of a node's output at a time, by its index along each axis.
class Folder {
 public:
  Folder(const Node& node, const std::vector<Operand>& operands) : node_(node), in_(operands) {}

  Element at(const Shape& index, std::int64_t place) const {
    static const std::set<std::string> keep_order{"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"};
    const std::string& op = node_.op;
    if (keep_order.contains(op)) return values(0).at(place);
    if (op == "Shape") return shape(0).at(from_end(node_.number("start", 0), rank(0), rank(0)) + place);
    if (op == "Size") return count_of(shape(0));
    if (op == "ConstantOfShape") return node_.number("value", 0);
    if (op == "Range") return values(0).at(0) + place * values(2).at(0);
    if (op == "Transpose") return transposed(index);
    if (op == "Slice") return sliced(index);
    if (op == "Gather") return gathered(index);
    if (op == "Concat") return concatenated(index);
    if (op == "Clip") return std::min(std::max(values(0).at(place), bound(1, "min")), bound(2, "max"));
    if (op == "ReduceProd") return product();
    Elements operands;
    for (std::size_t i = 0; i < in_.size(); ++i) operands.push_back(broadcast(i, index));
    if (std::ranges::all_of(in_, is_integer_type, &Operand::type) || op.starts_with("Cast") || op == "Where")
      return compute(node_, operands);
    return compute(node_, std::vector<double>(operands.begin(), operands.end()));
  }

 private:
  const Shape& shape(std::size_t input) const {
    return in_.at(input).shape ? *in_[input].shape : throw NotFolded();
  }
  const Elements& values(std::size_t input) const {
    return in_.at(input).values ? *in_[input].values : throw NotFolded();
  }
  std::int64_t rank(std::size_t input) const { return std::ssize(shape(input)); }

  /// A negative `place` counts from the end. The result lies between 0 and `last`.
  static std::int64_t from_end(Element place, std::int64_t size, std::int64_t last) {
    return static_cast<std::int64_t>(
        std::max<Element>(0, std::min<Element>(place < 0 ? place + size : place, last)));
  }
  std::int64_t axis_of(Element axis) const { return from_end(axis, rank(0), rank(0)); }

  Element element(std::size_t input, const Shape& index) const {
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < shape(input).size(); ++axis) {
      if (index.at(axis) < 0 || index[axis] >= shape(input)[axis]) throw NotFolded();
      place = place * shape(input)[axis] + index[axis];
    }
    return values(input).at(place);
  }

  Element broadcast(std::size_t input, const Shape& index) const {
    // These give only a shape or a type.
    if ((node_.op == "Expand" || node_.op == "CastLike") && input == 1) return 0;
    Shape own = shape(input);
    for (std::size_t axis = 0; axis < own.size(); ++axis)
      own[axis] = own[axis] == 1 ? 0 : index.at(index.size() - own.size() + axis);
    return element(input, own);
  }

  /// Before opset 11, a Clip had attributes in place of its inputs.
  Element bound(std::size_t input, const std::string& attribute) const {
    if (!node_.input(input).empty()) return values(input).at(0);
    return node_.number(attribute, input == 1 ? -HUGE_VAL : HUGE_VAL);
  }

  /// Only that of a whole list, such as the sides of a shape.
  Element product() const {
    if (rank(0) != 1 || node_.number("noop_with_empty_axes", 0) != 0) throw NotFolded();
    return std::accumulate(values(0).begin(), values(0).end(), Element{1}, std::multiplies());
  }

  Element transposed(const Shape& index) const {
    Shape reversed(index.size()), from(index.size());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    const Shape order = node_.integers("perm", reversed);
    for (std::size_t axis = 0; axis < index.size(); ++axis) from.at(order.at(axis)) = index[axis];
    return element(0, from);
  }

  /// Before opset 10, a Slice had attributes in place of its inputs.
  Elements slice_list(std::size_t input, const std::string& attribute) const {
    if (!node_.input(input).empty()) return values(input);
    const auto found = node_.numbers.find(attribute);
    return found == node_.numbers.end() ? Elements() : Elements(found->second.begin(), found->second.end());
  }

  Element sliced(Shape index) const {
    const Elements starts = slice_list(1, "starts"), axes = slice_list(3, "axes"), steps = slice_list(4, "");
    for (std::size_t i = 0; i < starts.size(); ++i) {
      const std::int64_t axis = axis_of(axes.empty() ? i : axes.at(i)), size = shape(0).at(axis);
      const Element offset = index.at(axis) * (steps.empty() ? 1 : steps.at(i));
      index[axis] = static_cast<std::int64_t>(
          held_as(TensorProto::INT64, from_end(starts[i], size, size - 1) + offset));
    }
    return element(0, index);
  }

  Element gathered(Shape index) const {
    const std::int64_t axis = axis_of(node_.number("axis", 0)), size = shape(0).at(axis);
    if (std::ssize(index) != rank(0) + rank(1) - 1) throw NotFolded();
    const auto first = index.begin() + axis, last = first + rank(1);
    const auto chosen = static_cast<std::int64_t>(held_as(TensorProto::INT64, element(1, {first, last})));
    index.insert(index.erase(first, last), chosen < 0 ? chosen + size : chosen);
    return element(0, index);
  }

  Element concatenated(Shape index) const {
    const std::int64_t axis = axis_of(node_.number("axis", 1));
    std::size_t input = 0;
    while (index.at(axis) >= shape(input).at(axis)) index[axis] -= shape(input++)[axis];
    return element(input, index);
  }

  const Node& node_;
  const std::vector<Operand>& in_;
};

}  // namespace

std::optional<Elements> fold(const Node& node, const std::vector<Operand>& operands,
                             const Operand& output) try {
  if (!output.shape || !is_plain_type(output.type)) return std::nullopt;
  const Shape& shape = *output.shape;
  const Folder folder(node, operands);
  Elements values;
  for (std::int64_t place = 0; place < count_of(shape); ++place) {
    Shape index(shape.size());
    std::int64_t rest = place;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) index[axis] = rest % shape[axis];
    values.push_back(held_as(output.type, folder.at(index, place)));
  }
  return values;
} catch (const std::out_of_range&) {
  return std::nullopt;
}

}  // namespace tilesmith::importing
