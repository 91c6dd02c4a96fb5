#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

namespace tilesmith_export {

/// A number in a launch plan, with Python's arithmetic. An overflow or a division by zero makes it invalid,
/// and so everything that is computed from it. The compiler folds the tests of its kind away.
class Number {
 public:
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  constexpr Number(Integer value) : integer_(value) {}
  constexpr Number(double value) : kind_(Kind::real), real_(value) {}
  static constexpr Number invalid() { return Number(Kind::invalid); }

  constexpr bool is_valid() const { return kind_ != Kind::invalid; }
  constexpr bool is_integer() const { return kind_ == Kind::integer; }
  constexpr bool is_true() const { return is_valid() && real() != 0; }
  constexpr double real() const { return is_integer() ? static_cast<double>(integer_) : real_; }

  /// Only for a number that `is_integer` or `is_within` some range.
  constexpr std::int64_t integer() const {
    return is_integer() ? integer_ : static_cast<std::int64_t>(real_);
  }

  /// True for a whole number from `low` to `high`.
  bool is_within(std::int64_t low, std::int64_t high) const {
    const bool whole = is_integer() || (is_valid() && std::abs(real_) < 0x1p63 && std::trunc(real_) == real_);
    return whole && low <= integer() && integer() <= high;
  }

 private:
  enum class Kind : std::uint8_t { integer, real, invalid };
  constexpr explicit Number(Kind kind) : kind_(kind) {}

  Kind kind_ = Kind::integer;
  std::int64_t integer_ = 0;
  double real_ = 0;
};

/// Applies `on_integers` if both are integers, and otherwise `on_reals`.
template <class OnIntegers, class OnReals>
Number combine(Number a, Number b, OnIntegers on_integers, OnReals on_reals) {
  if (a.is_integer() && b.is_integer()) return on_integers(a.integer(), b.integer());
  return a.is_valid() && b.is_valid() ? Number(on_reals(a.real(), b.real())) : Number::invalid();
}

// ---- Logic. Both sides are always computed, but only a side that Python would reach can spoil the result.

inline Number choose(Number condition, Number yes, Number no) {
  if (!condition.is_valid()) return condition;
  return condition.is_true() ? yes : no;
}
inline Number operator!(Number a) {
  return choose(a, false, true);
}
inline Number operator&&(Number a, Number b) {
  return choose(a, b, a);
}
inline Number operator||(Number a, Number b) {
  return choose(a, a, b);
}

template <class Test>
Number compare(Number a, Number b, Test test) {
  return combine(a, b, test, test);
}

inline Number operator==(Number a, Number b) {
  return compare(a, b, [](auto x, auto y) { return x == y; });
}
inline Number operator<(Number a, Number b) {
  return compare(a, b, [](auto x, auto y) { return x < y; });
}
inline Number operator<=(Number a, Number b) {
  return compare(a, b, [](auto x, auto y) { return x <= y; });
}
inline Number operator!=(Number a, Number b) {
  return !(a == b);
}
inline Number operator>(Number a, Number b) {
  return b < a;
}
inline Number operator>=(Number a, Number b) {
  return b <= a;
}

// ---- Arithmetic

inline Number operator+(Number a, Number b) {
  const auto add = [](std::int64_t x, std::int64_t y) {
    return __builtin_add_overflow(x, y, &x) ? Number::invalid() : x;
  };
  return combine(a, b, add, [](double x, double y) { return x + y; });
}

inline Number operator-(Number a, Number b) {
  const auto subtract = [](std::int64_t x, std::int64_t y) {
    return __builtin_sub_overflow(x, y, &x) ? Number::invalid() : x;
  };
  return combine(a, b, subtract, [](double x, double y) { return x - y; });
}

inline Number operator*(Number a, Number b) {
  const auto multiply = [](std::int64_t x, std::int64_t y) {
    return __builtin_mul_overflow(x, y, &x) ? Number::invalid() : x;
  };
  return combine(a, b, multiply, [](double x, double y) { return x * y; });
}

inline Number operator-(Number a) {
  return 0 - a;
}

inline Number operator/(Number a, Number b) {
  return a.is_valid() && b.is_true() ? Number(a.real() / b.real()) : Number::invalid();
}

inline Number operator%(Number a, Number b) {
  if (!b.is_true()) return Number::invalid();
  const auto with_sign_of = [](auto divisor, auto rest) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
  };
  return combine(
      a, b, [&](std::int64_t x, std::int64_t y) { return with_sign_of(y, y == -1 ? 0 : x % y); },
      [&](double x, double y) { return with_sign_of(y, std::fmod(x, y)); });
}

inline Number floor_div(Number a, Number b) {
  if (!b.is_true()) return Number::invalid();
  const auto on_integers = [](std::int64_t x, std::int64_t y) {
    return y == -1 ? -Number(x) : x / y - (x % y != 0 && (x < 0) != (y < 0) ? 1 : 0);
  };
  return combine(a, b, on_integers, [&](double x, double y) { return std::round((x - (a % b).real()) / y); });
}

inline Number ceil_div(Number a, Number b) {
  return floor_div(a, b) + (a % b != 0);
}

inline Number power(Number base, Number exponent) {
  if (!base.is_integer() || !exponent.is_integer() || exponent.integer() < 0) {
    const double result = std::pow(base.real(), exponent.real());
    return base.is_valid() && exponent.is_valid() && std::isfinite(result) ? result : Number::invalid();
  }
  Number result = 1;
  for (std::int64_t left = exponent.integer(); left > 0; left /= 2, base = base * base) {
    if (left % 2 == 1) result = result * base;
  }
  return result;
}

inline Number min(Number a, Number b) {
  return choose(b < a, b, a);
}
inline Number max(Number a, Number b) {
  return choose(b > a, b, a);
}
inline Number abs(Number a) {
  return choose(a < 0, -a, a);
}
inline Number to_float(Number a) {
  return a * 1.0;
}

inline Number to_int(Number a) {
  const Number whole = a.is_integer() || !a.is_valid() ? a : std::trunc(a.real());
  return whole.is_within(INT64_MIN, INT64_MAX) ? whole.integer() : Number::invalid();
}

}  // namespace tilesmith_export
