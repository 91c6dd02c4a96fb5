#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string>

namespace tilesmith::importing {

/// A layer's weights are too near the subnormal numbers of f16 if its filters' largest ones average less. A
/// few tiny filters do not count, since trained models have dead channels.
inline constexpr double kLeastMeanPeakInF16 = 0x1p-10;

/// The largest finite number of "f32", "f16" or "bf16".
inline double largest_in(const std::string& dtype) {
  return dtype == "f16" ? 65504 : dtype == "bf16" ? 0x1.fep127 : 0x1.fffffep127;
}

/// The nearest number of "f32", "f16" or "bf16", with ties to even.
inline double rounded_to(const std::string& dtype, double value) {
  if (!std::isnormal(value)) return value;
  const int fraction_bits = dtype == "f16" ? 10 : dtype == "bf16" ? 7 : 23;
  const int last_bit = std::max(std::ilogb(value), dtype == "f16" ? -14 : -126) - fraction_bits;
  const double nearest = std::ldexp(std::nearbyint(std::ldexp(value, -last_bit)), last_bit);
  return std::abs(nearest) > largest_in(dtype) ? std::copysign(HUGE_VAL, value) : nearest;
}

// The bits of the nearest number, with ties to even. A model has many millions of weights, so these are
// quick.

inline std::uint16_t bf16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline std::uint16_t f16_bits(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = bits >> 16 & 0x8000, size = bits & 0x7FFFFFFF;
  if (size >= 0x47800000) return sign | (size > 0x7F800000 ? 0x7E00 : 0x7C00);
  // The last bit of a float near 0.5 is worth that of a subnormal f16, so the sum rounds for us.
  if (size < 0x38800000) return sign | (std::bit_cast<std::uint32_t>(std::abs(value) + 0.5F) - 0x3F000000);
  return sign | (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;
}

}  // namespace tilesmith::importing
