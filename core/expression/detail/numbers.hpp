#pragma once

// Python's arithmetic where it differs from that of C++. A result that does not exist, or does not fit in
// 64 bits, is an ExpressionError.

#include <compare>
#include <cstdint>

namespace tilesmith::expr {

[[noreturn]] void refuse_overflow();
[[noreturn]] void refuse_zero_divisor();

inline std::int64_t add(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) refuse_overflow();
  return a;
}

inline std::int64_t subtract(std::int64_t a, std::int64_t b) {
  if (__builtin_sub_overflow(a, b, &a)) refuse_overflow();
  return a;
}

inline std::int64_t multiply(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) refuse_overflow();
  return a;
}

inline std::int64_t floor_divide(std::int64_t a, std::int64_t b) {
  if (b == 0) refuse_zero_divisor();
  if (b == -1) return subtract(0, a);  // The processor traps on the least integer over -1.
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

inline std::int64_t modulo(std::int64_t a, std::int64_t b) {
  if (b == 0) refuse_zero_divisor();
  const std::int64_t rest = b == -1 ? 0 : a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// `exponent` is not negative.
std::int64_t power(std::int64_t base, std::int64_t exponent);

/// The exact quotient, rounded once.
double divide(std::int64_t a, std::int64_t b);

double divide(double a, double b);
double floor_divide(double a, double b);
double modulo(double a, double b);
double power(double base, double exponent);

std::int64_t truncate(double number);

/// Exact, also where the integer has no equal among floats.
std::partial_ordering order_exactly(std::int64_t a, double b);

}  // namespace tilesmith::expr
