#pragma once

// The host's side of packed.cuh and pack.cuh.

#include "plugins/common/spaces/formula.hpp"
#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm::quantised {

/// Tensor cores need 16 bits. Each group is padded to 16 terms, which is too much for the smallest.
bool suits_tensor_cores(const Problem& problem);

/// Whether a call begins with a launch that reorders or pads the terms of A, into `a_copy`.
bool gathers_a(const Problem& problem);

/// The most terms, as a power of two, that are sure to lie in one group.
std::int64_t longest_span(const Problem& problem);

/// The terms with their padding. A g_idx with groups of unequal size can make them more.
std::int64_t padded_terms(const Problem& problem);

/// The values of BLOCK_K.
Sizes step_sizes(const Problem& problem);

template <class Number>
Number run_bytes(const Problem& p, const Number& columns, const Number& terms) {
  const std::int64_t group_bytes = p.zeros == ZeroPoints::none ? 2 : p.zeros == ZeroPoints::packed ? 3 : 4;
  return round_up(columns * (terms * p.bits / 8 + ceil_div(terms, Number(longest_span(p))) * group_bytes),
                  Number(32));
}

/// For a family that has BLOCK_N and BLOCK_K. Adds the buffers `order` and `packed`, the launches that fill
/// them, and any launch that gathers A. Also defines `fewest_steps` and `run_bytes`.
void add_packing(Family& family, const Problem& problem);

}  // namespace tilesmith::plugin::gemm::quantised
