#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "number.hpp"

namespace tilesmith_export {

enum class Operation : std::uint32_t {
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  modulo,
  power,
  equal,
  not_equal,
  less,
  less_equal,
  both,
  either,
  choose,
  negate,
  invert,
  abs,
  ceil_div,
  to_float,
  to_int,
  max,
  min
};

/// `Value` is a Number or a Range. An operation ignores the operands that it does not need.
template <class Value>
Value apply(Operation operation, const Value& a, const Value& b, const Value& c) {
  // clang-format off
  switch (operation) {
    case Operation::add: return a + b;
    case Operation::subtract: return a - b;
    case Operation::multiply: return a * b;
    case Operation::divide: return a / b;
    case Operation::floor_divide: return floor_div(a, b);
    case Operation::modulo: return a % b;
    case Operation::power: return power(a, b);
    case Operation::equal: return a == b;
    case Operation::not_equal: return a != b;
    case Operation::less: return a < b;
    case Operation::less_equal: return a <= b;
    case Operation::both: return a && b;
    case Operation::either: return a || b;
    case Operation::choose: return choose(a, b, c);
    case Operation::negate: return -a;
    case Operation::invert: return !a;
    case Operation::abs: return abs(a);
    case Operation::ceil_div: return ceil_div(a, b);
    case Operation::to_float: return to_float(a);
    case Operation::to_int: return to_int(a);
    case Operation::max: return max(a, b);
    case Operation::min: return min(a, b);
  }
  // clang-format on
  return Number::invalid();
}

/// A place among the values of some Formulas. What a call decides comes first.
using Term = std::uint32_t;
constexpr Term kSize = 0, kLength = 1, kAlignment = 2;

/// The dynamic sizes of a call. A size that a layer or a network does not have is 1.
struct Size {
  Size(std::int64_t first = 1, std::int64_t second = 1) : n(first), length(second) {}

  std::int64_t n, length;

  /// The product of the ratios of the sizes, which is 1 for the same ones.
  double distance_to(Size other) const {
    const auto ratio = [](std::int64_t a, std::int64_t b) {
      return static_cast<double>(std::max(a, b)) / static_cast<double>(std::min(a, b));
    };
    return ratio(n, other.n) * ratio(length, other.length);
  }
  bool operator==(const Size& other) const { return n == other.n && length == other.length; }
  bool operator<(const Size& other) const { return std::tie(n, length) < std::tie(other.n, other.length); }
};

/// Expressions over the sizes and the alignment of a call. What they have in common is computed once.
struct Formulas {
  struct Step {
    Operation operation;
    Term result, a, b, c;
  };

  std::vector<Number> values{0, 0, 0};  ///< The constants, and room for the other terms.
  std::vector<Step> steps;

  /// `terms` started as a copy of `values`.
  template <class Value>
  void evaluate(Value* terms, Value size, Value length, Value alignment) const {
    terms[kSize] = size;
    terms[kLength] = length;
    terms[kAlignment] = alignment;
    for (const Step& step : steps)
      terms[step.result] = apply(step.operation, terms[step.a], terms[step.b], terms[step.c]);
  }

  auto fields() { return std::tie(values, steps); }
};

}  // namespace tilesmith_export
