#pragma once

#include <cstdint>

namespace tilesmith::plugin {

/// `tf32` is stored as f32 and multiplied on tensor cores. Sums are always kept in f32.
enum class DType { f32, tf32, f16, bf16, e4m3 };

enum class Activation { none, relu, tanh, sigmoid, silu, gelu, gelu_tanh };

constexpr std::int64_t size_of(DType type) {
  return type == DType::e4m3 ? 1 : type == DType::f16 || type == DType::bf16 ? 2 : 4;
}

}  // namespace tilesmith::plugin
