#pragma once

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/spaces/sizes.hpp"
#include "plugins/gemm/problem.hpp"

namespace tilesmith::plugin::gemm::hopper {

/// What a problem offers the kernel of product.cuh.
struct Options {
  bool b_is_k_major;                          ///< As the kernel reads it, after any repacking.
  bool a_straddles_lines, b_straddles_lines;  ///< Its rows are no multiple of 128 bytes.
  bool reads_b_once;                          ///< Or could, since one cluster can have all rows.
  std::int64_t line_terms;
  std::int64_t stored_bytes;  ///< Of an element of C, or of a part's sums.
  Sizes heights, widths, splits, parts, prefetches;
  std::vector<std::string> stores;  ///< The likeliest first.
};

struct Starts {
  std::vector<Table> candidates;
  std::int64_t least_area = 0;  ///< Of their tiles.
};

/// The candidates that a model of an H100 expects to be fastest, best first.
Starts choose_starts(const Problem& problem, const Options& options);

}  // namespace tilesmith::plugin::gemm::hopper
