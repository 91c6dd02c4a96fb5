#pragma once

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin::linear_pair {

/// Two linear layers with a wide one between them. See docs/blocks.md.
///
///     h = activation(x expand_w^T + expand_bias + skip)
///     y = out_activation((h project_w^T + project_bias) * scale + residual)
///
/// With `norm`, y is then rounded and put through a layer norm.
struct Problem {
  DType dtype;
  std::int64_t batch, channels, hidden, filters;
  bool skip, keeps_hidden, scale, residual, norm, overlap;
  double epsilon;
  Activation activation, out_activation;
  Gpu gpu;

  /// The elements of one row in all buffers.
  std::int64_t row_length() const {
    return channels + hidden * ((skip ? 1 : 0) + (keeps_hidden ? 1 : 0)) + filters * (residual ? 2 : 1);
  }
};

}  // namespace tilesmith::plugin::linear_pair
