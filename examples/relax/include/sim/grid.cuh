#pragma once

#include <algorithm>
#include <cstdint>

namespace sim {

constexpr int kWidth = 1024;
constexpr int kRadius = 2;

/// Past either end of a row, its last cell repeats.
__device__ inline int clamped(int column) {
  return std::min(std::max(column, 0), kWidth - 1);
}

__device__ inline std::int64_t row_start(std::int64_t row) {
  return row * kWidth;
}

}  // namespace sim
