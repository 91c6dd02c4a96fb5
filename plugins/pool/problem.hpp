#pragma once

#include "plugins/common/spaces/operator.hpp"

namespace tilesmith::plugin::pool {

/// The input and its windows along one axis.
struct Axis {
  std::int64_t inputs, size, stride = 1, dilation = 1, pad_before = 0, pad_after = 0, outputs = 1;

  std::int64_t span() const { return (size - 1) * dilation + 1; }
  bool is_one_window() const { return size == inputs && span() == inputs && pad_before == 0 && outputs == 1; }
};

/// Buffers, in order: x, y.
struct Problem : Operator {
  bool nhwc, is_max, counts_padding;
  std::int64_t batch, channels;
  Axis y, x;

  bool is_global() const { return y.is_one_window() && x.is_one_window(); }
  /// Either layout is [planes, height, width, depth].
  std::int64_t depth() const { return nhwc ? channels : 1; }
  std::int64_t planes() const { return batch * channels / depth(); }
  std::string planes_text() const { return nhwc ? "batch" : "batch * channels"; }
};

Problem parse_problem(const Json& keys, const tilesmith_device& device);

}  // namespace tilesmith::plugin::pool
