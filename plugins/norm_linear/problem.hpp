#pragma once

#include "plugins/common/blocks/block.hpp"

namespace tilesmith::plugin::norm_linear {

/// A norm, and the projection after it. See docs/blocks.md.
///
///     h = norm(x) * scale + bias
///     y = activation(h linear_w^T + linear_bias), times (h up_w^T + up_bias) if it is gated, or else rotated
struct Problem {
  DType dtype;
  std::int64_t batch, channels, filters;
  bool is_rms, is_gated, keeps_norm, overlap;
  double epsilon;
  Activation activation;
  Gpu gpu;
  /// With a rotary embedding: the columns of a head, the columns that turn, and those of `cos` and `sin`.
  std::int64_t head_size = 0, rotated = 0, angles = 0;
  std::int64_t period = 0;  ///< If not 0, `cos` and `sin` are weights with so many rows.

  bool has_pairs() const { return is_gated || rotated > 0; }

  /// See pair.cuh.
  std::int64_t pairs() const { return is_gated ? filters : ceil_div(filters, 2); }

  /// For a launch that takes every buffer, or a null pointer for it.
  std::vector<std::string> pointers(const char* normalised) const {
    return {"batch",
            normalised,
            "linear_w",
            "linear_bias",
            buffer_if(is_gated, "up_w"),
            buffer_if(is_gated, "up_bias"),
            buffer_if(rotated > 0, "cos"),
            buffer_if(rotated > 0, "sin"),
            "y"};
  }
};

}  // namespace tilesmith::plugin::norm_linear
