#include "core/expression/detail/numbers.hpp"

#include <bit>
#include <cmath>

#include "core/expression/value.hpp"

namespace tilesmith::expr {
namespace {

bool fits_in_integer(double number) {
  return number >= -0x1p63 && number < 0x1p63;
}

std::uint64_t unsigned_magnitude(std::int64_t number) {
  const auto bits = static_cast<std::uint64_t>(number);
  return number < 0 ? -bits : bits;
}

}  // namespace

void refuse_overflow() {
  throw ExpressionError(
      "integer overflow, as a result does not fit in 64 bits; use smaller numbers or floats");
}

void refuse_zero_divisor() {
  throw ExpressionError("division by zero; test the divisor first, as in `b != 0 and a % b == 0`");
}

std::int64_t power(std::int64_t base, std::int64_t exponent) {
  std::int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

double divide(std::int64_t a, std::int64_t b) {
  const std::uint64_t top = unsigned_magnitude(a);
  const std::uint64_t bottom = unsigned_magnitude(b);
  const bool exact_as_floats = (top | bottom) >> 53 == 0;
  if (exact_as_floats || a == 0 || b == 0) return divide(static_cast<double>(a), static_cast<double>(b));

  // Take 64 bits of the quotient or more, and let the last one stand for any remainder.
  const int shift = 64 + std::countl_zero(top);
  const __uint128_t scaled = __uint128_t{top} << shift;
  const double quotient = std::ldexp(static_cast<double>(scaled / bottom | (scaled % bottom != 0)), -shift);
  return (a < 0) != (b < 0) ? -quotient : quotient;
}

double divide(double a, double b) {
  if (b == 0) refuse_zero_divisor();
  return a / b;
}

double floor_divide(double a, double b) {
  if (b == 0) refuse_zero_divisor();
  // Not floor(a / b): that quotient may round up to a whole number, as 1 / 0.1 does.
  const double rest = std::fmod(a, b);
  const double quotient = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
  return quotient == 0 ? std::copysign(0.0, a / b)
                       : std::floor(quotient) + (quotient - std::floor(quotient) > 0.5);
}

double modulo(double a, double b) {
  if (b == 0) refuse_zero_divisor();
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

double power(double base, double exponent) {
  const double result = std::pow(base, exponent);
  if (std::isfinite(result) || !std::isfinite(base) || !std::isfinite(exponent)) return result;
  if (base == 0) refuse_zero_divisor();
  if (std::isnan(result)) throw ExpressionError("a negative number has no real fractional power; use abs()");
  throw ExpressionError("float overflow in a power; use smaller numbers");
}

std::int64_t truncate(double number) {
  if (std::isnan(number)) throw ExpressionError("expected an integer, but got nan");
  if (!fits_in_integer(number)) refuse_overflow();
  return static_cast<std::int64_t>(number);
}

std::partial_ordering order_exactly(std::int64_t a, double b) {
  if (!fits_in_integer(b)) return 0.0 <=> b;
  const auto whole = static_cast<std::int64_t>(b);
  if (a != whole) return a <=> whole;
  return std::trunc(b) <=> b;
}

}  // namespace tilesmith::expr
