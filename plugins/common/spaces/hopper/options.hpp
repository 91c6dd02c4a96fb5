#pragma once

#include <string>

#include "plugins/common/matmul.hpp"
#include "plugins/common/spaces/sizes.hpp"

namespace tilesmith::plugin::hopper {

/// A or B, as the kernel reads it.
struct Reading {
  bool is_k_major = true;
  bool is_padded = false;  ///< It is a copy whose rows are whole lines of 128 bytes.
};

/// What the kernel of device/hopper/product.cuh computes. `m` is the tuned size, and `n` includes any padding
/// of C.
struct Product : Matmul {
  Reading a, b;
  bool c_has_three_axes = true;   ///< As the stores by TMA need.
  bool preloads_b = false;        ///< Which takes a second producer warp.
  std::string spare_warps = "0";  ///< An expression. With traded registers there are always two.
  bool is_in_chain = false;       ///< It is a linear layer that overlaps the kernel before it.

  /// An f32 is multiplied as tf32 pairs, and B then has two lines for each line of terms.
  bool has_pairs() const { return dtype == DType::f32; }
  std::int64_t lines_of_b() const { return has_pairs() ? 2 : 1; }
};

/// What a product offers the kernel.
struct Options {
  bool b_is_k_major;                          ///< As the kernel reads it, after any repacking.
  bool a_straddles_lines, b_straddles_lines;  ///< Its rows are no multiple of 128 bytes.
  bool reads_b_once;                          ///< Or could, since one cluster can have all rows.
  bool can_stage_operand;                     ///< The epilogue has a large one, and TMA can address it.
  bool is_brief;  ///< In a chain, with a few tiles of rows, and so small that latency sets its time.
  bool starts_ping_pong = true;
  std::string stored_width = "BLOCK_N";  ///< An expression: the columns of a tile that one block finishes.
  std::int64_t line_terms;
  std::int64_t stored_bytes;  ///< Of an element of C, or of a part's sums.
  Sizes heights, widths, splits, parts, prefetches;
  std::vector<std::string> stores;  ///< The likeliest first.
};

/// `parts` are the counts of parts of k to search.
Options options_of(const Product& product, const Sizes& parts = {1});

}  // namespace tilesmith::plugin::hopper
