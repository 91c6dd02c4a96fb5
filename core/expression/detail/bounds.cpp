#include <algorithm>
#include <functional>
#include <optional>

#include "core/expression/detail/passes.hpp"

namespace tilesmith {
namespace {

/// Beyond 2^53, a double could round an integer to the wrong side of a bound.
Interval spanning(std::initializer_list<double> ends, bool whole) {
  if (!std::ranges::all_of(ends, [](double end) { return std::abs(end) < 0x1p53; })) return {};
  return {std::min(ends), std::max(ends), whole};
}

}  // namespace

Interval Interval::of(const Value& value) {
  return value.is_number() ? spanning({value.as_number()}, !value.is_float()) : Interval{};
}

Interval Interval::joined(const Interval& other) const {
  return spanning({low, high, other.low, other.high}, whole && other.whole);
}

namespace expr {
namespace {

Interval truth_bounds(bool always, bool never) {
  return {always ? 1.0 : 0.0, never ? 0.0 : 1.0, true};
}

double factor_of(const Interval& x) {
  return x.low == x.high ? std::max(std::abs(x.low), 1.0) : x.factor;
}

/// Whether `number` is a single one, and lacks a factor that `x` has.
bool lacks_factor_of(const Interval& number, const Interval& x) {
  return x.whole && number.low == number.high && std::fmod(number.low, factor_of(x)) != 0;
}

bool are_apart(const Interval& a, const Interval& b) {
  return a.high < b.low || b.high < a.low || (a.factor > 1 && lacks_factor_of(b, a)) ||
         (b.factor > 1 && lacks_factor_of(a, b));
}

Interval arithmetic_bounds(Operator op, const Interval& a, const Interval& b) {
  if (!a.is_known() || !b.is_known()) return {};
  const bool whole = a.whole && b.whole;
  const auto corners = [&](bool gives_whole, auto apply) {
    return spanning({apply(a.low, b.low), apply(a.low, b.high), apply(a.high, b.low), apply(a.high, b.high)},
                    gives_whole);
  };
  if (op == Operator::add) return corners(whole, std::plus());
  if (op == Operator::subtract) return corners(whole, std::minus());
  if (op == Operator::multiply) {
    Interval product = corners(whole, std::multiplies());
    if (product.whole) product.factor = factor_of(a) * factor_of(b);
    return product;
  }
  if (op == Operator::divide && b.is_true()) return corners(false, std::divides());
  if (!whole) return {};
  if (op == Operator::floor_divide && b.is_true())
    return corners(true, [](double x, double y) { return std::floor(x / y); });
  if (op == Operator::power && a.low >= 0 && b.low >= 0)
    return corners(true, [](double x, double y) { return std::round(std::pow(x, y)); });
  if (op != Operator::modulo || b.low <= 0) return {};
  if (a.low >= 0 && a.low == a.high && b.low == b.high) return spanning({std::fmod(a.low, b.low)}, true);
  return {lacks_factor_of(a, b) ? 1.0 : 0.0, b.high - 1, true};
}

Interval comparison_bounds(Operator op, const Interval& a, const Interval& b) {
  const bool same = a.low == b.high && a.high == b.low;
  switch (op) {
    case Operator::equal:
      return truth_bounds(same, are_apart(a, b));
    case Operator::not_equal:
      return truth_bounds(are_apart(a, b), same);
    case Operator::less:
      return truth_bounds(a.high < b.low, a.low >= b.high);
    case Operator::less_equal:
      return truth_bounds(a.high <= b.low, a.low > b.high);
    case Operator::greater:
      return comparison_bounds(Operator::less, b, a);
    case Operator::greater_equal:
      return comparison_bounds(Operator::less_equal, b, a);
    default:
      return truth_bounds(false, false);
  }
}

/// Whether a list of such elements can equal `value`.
bool may_equal(const std::vector<Interval>& elements, const Value& value) {
  return value.is_list() &&
         std::ranges::equal(elements, value.as_list(),
                            [](const Interval& x, const Value& y) { return !are_apart(x, Interval::of(y)); });
}

class BoundsFinder {
 public:
  explicit BoundsFinder(std::span<const Interval> variables) : variables_(variables) {}

  Interval of(const Node& node) {
    if (--steps_left_ < 0) return {};
    using Kind = Node::Kind;
    switch (node.kind) {
      case Kind::constant:
        return Interval::of(node.value);
      case Kind::variable:
        return node.index < variables_.size() ? variables_[node.index] : Interval{};
      case Kind::alias:
      case Kind::plus:
        return of(*node.children[0]);
      case Kind::negate:
        return arithmetic_bounds(Operator::subtract, Interval::of(0), of(*node.children[0]));
      case Kind::logical_not: {
        const Interval operand = of(*node.children[0]);
        return truth_bounds(operand.is_false(), operand.is_true());
      }
      case Kind::arithmetic:
        return arithmetic(node);
      case Kind::comparison:
        return comparison(node);
      case Kind::logical_and:
      case Kind::logical_or:
        return logic(node);
      case Kind::call:
        return call(node);
      default:
        return {};
    }
  }

 private:
  Interval arithmetic(const Node& node) {
    Interval result = of(*node.children[0]);
    for (std::size_t i = 0; i < node.operators.size(); ++i)
      result = arithmetic_bounds(node.operators[i], result, of(*node.children[i + 1]));
    return result;
  }

  /// As in `(a, b) in [(1, 2), (3, 4)]`.
  static bool is_table_lookup(const Node& node) {
    const Node& table = *node.children[1];
    return node.operators.size() == 1 && node.operators[0] == Operator::in &&
           node.children[0]->kind == Node::Kind::list && table.kind == Node::Kind::constant &&
           table.value.is_list();
  }

  Interval table_lookup(const Node& node) {
    std::vector<Interval> elements;
    for (const NodePtr& child : node.children[0]->children) elements.push_back(of(*child));
    const auto may_match = [&](const Value& row) { return may_equal(elements, row); };
    return truth_bounds(false, std::ranges::none_of(node.children[1]->value.as_list(), may_match));
  }

  Interval comparison(const Node& node) {
    if (is_table_lookup(node)) return table_lookup(node);
    Interval left = of(*node.children[0]);
    bool always = true;
    for (std::size_t i = 0; i < node.operators.size(); ++i) {
      const Interval right = of(*node.children[i + 1]);
      const Interval link = comparison_bounds(node.operators[i], left, right);
      if (link.is_false()) return link;
      always = always && link.is_true();
      left = right;
    }
    return truth_bounds(always, false);
  }

  /// `and` and `or` give one of their operands. Any that `and` gives before its last is zero.
  Interval logic(const Node& node) {
    const bool is_and = node.kind == Node::Kind::logical_and;
    std::optional<Interval> result;
    for (const NodePtr& child : node.children) {
      Interval operand = of(*child);
      const bool ends = &child == &node.children.back() || (is_and ? operand.is_false() : operand.is_true());
      if (!ends && (is_and ? operand.is_true() : operand.is_false())) continue;
      if (!ends && is_and && operand.is_known()) operand = {0, 0, operand.whole};
      result = result.value_or(operand).joined(operand);
      if (ends) break;
    }
    return result.value_or(Interval{});
  }

  Interval call(const Node& node) {
    if (node.function == Function::abs) {
      const Interval x = of(*node.children[0]);
      return spanning({std::abs(x.low), std::abs(x.high), std::max({0.0, x.low, -x.high})}, x.whole);
    }
    const bool is_sum = node.function == Function::sum, is_min = node.function == Function::min;
    if (!is_sum && !is_min && node.function != Function::max) return {};
    const bool takes_list = node.children.size() == 1;
    if (takes_list ? node.children[0]->kind != Node::Kind::list : is_sum) return {};
    const auto pick = [is_min](double a, double b) { return is_min ? std::min(a, b) : std::max(a, b); };
    std::optional<Interval> result;
    for (const NodePtr& child : takes_list ? node.children[0]->children : node.children) {
      const Interval x = of(*child);
      result = !result  ? x
               : is_sum ? arithmetic_bounds(Operator::add, *result, x)
                        : spanning({pick(result->low, x.low), pick(result->high, x.high)},
                                   result->whole && x.whole);
    }
    return result.value_or(Interval{});
  }

  std::span<const Interval> variables_;
  int steps_left_ = 10'000;  ///< Aliases share their trees, so a short text can stand for a huge one.
};

}  // namespace

Interval bounds_of(const Node& node, std::span<const Interval> variables) {
  return BoundsFinder(variables).of(node);
}

}  // namespace expr
}  // namespace tilesmith
