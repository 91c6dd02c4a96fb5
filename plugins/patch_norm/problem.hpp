#pragma once

#include "plugins/common/blocks/stem.hpp"

namespace tilesmith::plugin::patch_norm {

/// A convolution whose stride is its size, and whose outputs are rounded to `dtype`. A layer norm over each
/// pixel's filters follows. See docs/blocks.md.
struct Problem {
  DType dtype;
  std::int64_t batch, channels, filters;
  Stem stem;
  double epsilon;
  bool overlap;

  std::int64_t terms() const { return channels * stem.window.taps(); }
};

}  // namespace tilesmith::plugin::patch_norm
