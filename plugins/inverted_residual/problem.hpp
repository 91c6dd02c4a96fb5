#pragma once

#include "plugins/common/blocks/gates.hpp"
#include "plugins/common/blocks/stem.hpp"

namespace tilesmith::plugin::inverted_residual {

/// A 1x1 expansion, a depthwise filter, squeeze-and-excite and a 1x1 projection, of which the first and the
/// third are optional. Each has a bias, and its values are rounded to `dtype`. See docs/blocks.md.
struct Problem {
  DType dtype;
  std::int64_t batch, channels, hidden, filters;
  std::int64_t squeeze;      ///< 0 without squeeze-and-excite.
  std::optional<Stem> stem;  ///< If the expansion is a convolution.
  Window filter;
  bool expands, residual, overlap;
  Activation activation, squeeze_activation, gate_activation, out_activation;
  Gpu gpu;  ///< Only the families have it.

  const Window& first_window() const { return stem ? stem->window : filter; }
  std::int64_t expand_terms() const { return expands ? channels * (stem ? stem->window.taps() : 1) : 0; }
  bool gated() const { return squeeze > 0; }
  bool has_whole_values() const { return has_trait(activation, Trait::keeps_integers) && !gated(); }
  std::int64_t slices() const { return ceil_div(hidden, 16); }
  std::int64_t units() const { return ceil_div(filters, 16); }
};

std::vector<Key> problem_keys();
Problem parse_problem(const Json& keys);

Reference reference_of(const Problem& p);

/// What the block is checked on, and the error that a right kernel can show.
std::vector<Argument> arguments(const Problem& p);
Tolerance tolerance_of(const Problem& p);
std::vector<ExactInputs> inputs_for_every_tap(const Problem& p);

}  // namespace tilesmith::plugin::inverted_residual
