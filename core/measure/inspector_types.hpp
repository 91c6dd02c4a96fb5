#pragma once

// The arguments of the kernels in inspector.cu. The host and NVRTC both compile this file.

namespace tilesmith::inspector {

using Count = unsigned long long;

/// In the order of DataType.
enum class Type : int { e4m3, f16, bf16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, boolean };

enum class Pattern : int { uniform, zeros, iota, sparse_signs };

/// All ones is a NaN in every floating type, and one that no arithmetic gives.
constexpr unsigned char kFloatPoison = 0xFF;
constexpr unsigned char kIntegerPoison = 0xA5;

struct Span {
  Count address;
  Count count;
  Type type;
};

struct FillRecipe {
  Pattern pattern;
  Count seed;
  double low, high, density;
};

struct Summary {
  double sum_of_squares;
  Count finite, not_a_number;
};

struct Mismatches {
  Count count;
  Count first_inverted;  ///< The complement of the first bad index, so that all zeros means none.
};

}  // namespace tilesmith::inspector
