// Interval arithmetic. Each interval holds both the reference's value and the kernel's.
#include "plugins/common/formula/bounds.hpp"

#include "plugins/common/formula/expression.hpp"

namespace tilesmith::plugin::formula {
namespace {

constexpr Bounds unbounded = {-HUGE_VAL, HUGE_VAL, HUGE_VAL};

Bounds hull(std::initializer_list<double> values, double error) {
  if (std::ranges::any_of(values, [](double value) { return !std::isfinite(value); })) return unbounded;
  return {std::min(values), std::max(values), error};
}

/// After a step that is off by up to `roundings` halves of a unit in the last place.
Bounds rounded(const Bounds& x, double roundings = 1) {
  const double share = roundings * 0x1p-24;
  const double low = x.low > 0 && x.low < FLT_MIN ? 0 : x.low - share * std::abs(x.low);
  const double high = x.high < 0 && x.high > -FLT_MIN ? 0 : x.high + share * std::abs(x.high);
  return {low, high, x.error + share * x.magnitude() + roundings * FLT_TRUE_MIN};
}

/// For a function that is monotonic on each side of 0, and steepest at an end of the interval.
template <class Function>
Bounds curve(const Bounds& x, Function f) {
  const double step = std::min(x.error, x.high - x.low);
  return hull({f(x.low), f(x.high), f(std::clamp(0.0, x.low, x.high))},
              std::max(std::abs(f(x.low + step) - f(x.low)), std::abs(f(x.high) - f(x.high - step))));
}

Bounds product(const Bounds& a, const Bounds& b) {
  return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high},
              a.magnitude() * b.error + b.magnitude() * a.error);
}

Bounds power(const Bounds& x, double exponent) {
  Bounds result = curve(x, [&](double base) { return std::pow(base, exponent); });
  // Two values on either side of 0 can be as far apart as the ends, and yet give the same power.
  if (exponent >= 1) result.error = exponent * std::pow(x.magnitude(), exponent - 1) * x.error;
  return result;
}

Bounds exponential(const Bounds& x) {
  return curve(x, [](double t) { return std::exp(t); });
}

Bounds logarithm(const Bounds& x) {
  return curve(x, [](double t) { return std::log(t); });
}

double definition_of(Activation kind, double x) {
  using std::erfc, std::exp, std::log1p, std::sqrt, std::tanh;
#define APPLY(name, aliases, traits, formula, definition) \
  if (kind == Activation::name) return definition;
  TILESMITH_ACTIVATIONS(APPLY)
#undef APPLY
  return x;
}

Bounds activated(Activation kind, const Bounds& x) {
  constexpr double steepest = 1.5, deepest_dip = -0.375;  // Both are those of hardswish.
  const double first = definition_of(kind, x.low), last = definition_of(kind, x.high);
  if (has_trait(kind, Trait::keeps_integers)) return hull({first, last}, x.error);
  const bool dips = x.low < 0 && !has_trait(kind, Trait::never_falls);
  const Bounds y = hull({first, last, dips ? deepest_dip : first}, steepest * x.error);
  const double own = 1e-6 * (1 + y.magnitude());
  return {y.low - own, y.high + own, y.error + own};
}

/// A function that steps from one integer to the next, and is `first` and `last` at the ends of `x`.
Bounds stepped(const Bounds& x, double first, double last) {
  return {first, last, x.error > 0 ? std::min(std::ceil(x.error), last - first) : 0};
}

Bounds compared(Op op, const Bounds& a, const Bounds& b) {
  const bool is_below = a.high<b.low, is_above = a.low> b.high;
  if (!is_below && !is_above) return {0, 1, a.error > 0 || b.error > 0 ? 1.0 : 0.0};
  const double truth = op == Op::not_equal || (op != Op::equal && is_below) ? 1 : 0;
  return {truth, truth};
}

/// The errors of the functions are those that the CUDA guide gives.
Bounds step_bounds(const Node& node, const std::vector<Bounds>& operands) {
  const Bounds &a = operands.front(), &b = operands.back();
  switch (node.op) {
    case Op::add:
      return rounded({a.low + b.low, a.high + b.high, a.error + b.error});
    case Op::subtract:
      return rounded({a.low - b.high, a.high - b.low, a.error + b.error});
    case Op::multiply:
      return rounded(node.operands[0] == node.operands[1] ? power(a, 2) : product(a, b));
    case Op::divide:
      return rounded(product(a, power(b, -1)), 3);
    case Op::power:
      if (node.operands[1].op == Op::number)
        return rounded(power(a, b.low), 8 + 2 * std::min(std::abs(b.low), 16.0));
      return a.low > 0 ? rounded(exponential(product(logarithm(a), b)), 8) : unbounded;
    case Op::negate:
      return {-a.high, -a.low, a.error};
    case Op::select: {
      const Bounds& other = operands[1];
      const Bounds either = hull({other.low, other.high, b.low, b.high}, std::max(other.error, b.error));
      return a.error > 0 ? Bounds{either.low, either.high, either.high - either.low} : either;
    }
    case Op::abs:
      return {std::abs(std::clamp(0.0, a.low, a.high)), a.magnitude(), a.error};
    case Op::min:
      return {std::min(a.low, b.low), std::min(a.high, b.high), std::max(a.error, b.error)};
    case Op::max:
      return {std::max(a.low, b.low), std::max(a.high, b.high), std::max(a.error, b.error)};
    case Op::exp:
      return rounded(exponential(a), 4);
    case Op::log:
      return rounded(logarithm(a), 2);
    case Op::sqrt:
      return rounded(power(a, 0.5));
    case Op::rsqrt:
      return rounded(power(a, -0.5), 4);
    case Op::erf:
      return rounded({std::erf(a.low), std::erf(a.high), 1.13 * a.error}, 4);
    case Op::floor:
      return stepped(a, std::floor(a.low), std::floor(a.high));
    case Op::ceil:
      return stepped(a, std::ceil(a.low), std::ceil(a.high));
    case Op::round:
      return stepped(a, std::rint(a.low), std::rint(a.high));
    case Op::sin:
    case Op::cos: {
      // Neither is steeper than 1.
      const double middle = (a.low + a.high) / 2, reach = (a.high - a.low) / 2;
      const double value = node.op == Op::sin ? std::sin(middle) : std::cos(middle);
      return rounded({std::max(value - reach, -1.0), std::min(value + reach, 1.0), a.error}, 4);
    }
    case Op::activation:
      return activated(node.activation, a);
    default:
      return compared(node.op, a, b);
  }
}

Bounds bounds_of(const Node& node, const std::vector<Bounds>& variables, bool is_strict) {
  if (node.op == Op::number) return {node.number, node.number};
  if (node.op == Op::variable) {
    const auto [low, high, error] = variables.at(node.variable);
    return {low - error, high + error, error};
  }
  std::vector<Bounds> operands;
  bool agree = is_strict;
  for (std::size_t i = 0; i < node.operands.size(); ++i) {
    operands.push_back(bounds_of(node.operands[i], variables, is_strict || decides(node, i)));
    if (!operands.back().is_finite()) return unbounded;
    if (const auto [low, high, error] = operands[0]; node.op == Op::select && i == 0) {
      if (low > 0 || high < 0) return bounds_of(node.operands[1], variables, is_strict);
      if (low == high) return bounds_of(node.operands[2], variables, is_strict);
    }
    agree = agree && operands.back().error == 0;
  }
  Bounds result = step_bounds(node, operands);
  if (agree) result.error = 0;
  return result;
}

}  // namespace

Bounds Expression::bounds(const std::vector<Bounds>& variables) const {
  return bounds_of(root_, variables, /*is_strict=*/false);
}

}  // namespace tilesmith::plugin::formula
