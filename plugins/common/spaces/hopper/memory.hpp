#pragma once

// The shared memory of a Hopper kernel, for its description and its cost model alike.

#include "plugins/common/spaces/formula.hpp"

namespace tilesmith::plugin::hopper {

/// What a stage of a ring takes with its two barriers.
template <class Number>
Number with_barriers(const Number& stage_bytes) {
  return stage_bytes + 16;
}

/// What device/hopper/skeleton.cuh keeps beside its rings: buffers for outputs, the inbox of a split sum over
/// a tile of `rows` by `columns`, and the inbox's barrier.
template <class Number>
struct Layout {
  Number buffer_bytes, rows, columns, splits;

  Number inbox_bytes() const { return ceil_div(rows / 16, splits) * (splits - 1) * 64 * columns; }
  Number other_bytes() const { return buffer_bytes + inbox_bytes() + 8; }
};

/// Of device/hopper/staged_operand.cuh, for so many `tiles` of `tile_bytes` in each of its turns.
template <class Number>
Number staged_operand_bytes(const Number& tiles, const Number& tile_bytes) {
  return tiles * tile_bytes + either(tiles > 0, 1024, 0);
}

/// Of device/hopper/product.cuh: one line of terms for each row of A, and `lines_of_b` for B.
template <class Number>
Number slice_bytes(const Number& height, const Number& width, bool b_is_k_major, std::int64_t lines_of_b) {
  return 128 * (height + (b_is_k_major ? width : round_up(width, 64)) * lines_of_b);
}

/// A warp's buffer for the stores by TMA.
template <class Number>
Number tma_buffer_bytes(const Number& row_bytes) {
  return 32 * row_bytes;
}

/// The same for the realigned stores into a C of `n` columns.
template <class Number>
Number realigned_buffer_bytes(const Number& columns, std::int64_t n) {
  const std::int64_t row_padding = n % 8 + (n % 8 < 4 ? 8 : 0);
  return 32 * (columns + row_padding) + 16;
}

}  // namespace tilesmith::plugin::hopper
