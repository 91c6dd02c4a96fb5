#pragma once

#include "plugins/common/blocks/depthwise.hpp"

namespace tilesmith::plugin::depthwise_norm {

/// A depthwise filter, whose outputs are rounded to `dtype`, and then a layer norm over each pixel's
/// channels. See docs/blocks.md.
struct Problem {
  DType dtype;
  std::int64_t batch, channels;
  Window filter;
  double epsilon;
  bool overlap;
  Gpu gpu;
};

}  // namespace tilesmith::plugin::depthwise_norm
