#pragma once

#include "plugins/common/baseline.hpp"
#include "plugins/common/epilogue.hpp"
#include "plugins/common/spaces/cost_model.hpp"

namespace tilesmith::plugin::conv2d {

/// A sliding window along one axis.
struct Window {
  std::int64_t size = 1, stride = 1, dilation = 1, pad_before = 0, pad_after = 0;

  std::int64_t span() const { return (size - 1) * dilation + 1; }
  /// The inputs that so many neighbouring positions read.
  std::int64_t reach(std::int64_t positions) const { return (positions - 1) * stride + span(); }
  std::int64_t outputs(std::int64_t inputs) const {
    return (inputs + pad_before + pad_after - span()) / stride + 1;
  }
  bool is_identity() const { return size == 1 && stride == 1; }
};

/// y = max_pool(activation(epilogue(conv(x, w) + bias))), as in PyTorch.
/// Buffers, in order: x, w, bias if there is one ([filters], of `out_dtype`), the epilogue's operands, y.
/// w is [filters, channels / groups, rows, columns]; with `nhwc` the channels come last in w and y.
struct Problem {
  DType dtype;
  DType out_dtype;  ///< Never tf32.
  bool nhwc, x_nhwc;
  std::int64_t batch, channels, height, width, filters, groups;
  Window filter_y, filter_x;
  Window pool_y, pool_x;  ///< Identities when there is no pooling.
  bool bias;
  Activation activation;
  Epilogue epilogue;
  bool overlap;          ///< The first launch may overlap the previous kernel.
  bool on_tensor_cores;  ///< Whether families on them are offered.
  Gpu gpu;               ///< Only the families have it.

  Problem without_pool() const {
    Problem unpooled = *this;
    unpooled.pool_y = unpooled.pool_x = {};
    return unpooled;
  }
  bool pooled() const { return !pool_y.is_identity() || !pool_x.is_identity(); }
  std::int64_t conv_height() const { return filter_y.outputs(height); }
  std::int64_t conv_width() const { return filter_x.outputs(width); }
  std::int64_t out_height() const { return pool_y.outputs(conv_height()); }
  std::int64_t out_width() const { return pool_x.outputs(conv_width()); }
  std::int64_t group_channels() const { return channels / groups; }
  std::int64_t group_filters() const { return filters / groups; }
  std::int64_t sum_length() const { return group_channels() * filter_y.size * filter_x.size; }
  /// Of x, y and the operands that are as large as y.
  double data_bytes() const {
    return real(batch) *
           real(channels * height * width * size_of(dtype) +
                filters * out_height() * out_width() * size_of(out_dtype) * (1 + epilogue.large_operands()));
  }

  /// Terms come in aligned runs of this length that are neighbours in x too. In NHWC those are a pixel's
  /// channels. If no filter hangs over a side, as in a patch embedding, a run can go on along the filter's
  /// row.
  std::int64_t neighbouring_terms() const;

  /// Whether offsets within one padded image, one output image and one filter all fit in 32 bits.
  bool has_small_images() const;
  /// Whether they do, and no window of the filter or the pool spans or strides more than `longest`.
  bool has_small_windows(std::int64_t longest = 1024) const;
};

Problem parse_problem(const Json& keys);

/// The layer's constants that depend on its pool.
Table pool_constants(const Problem& problem);

/// Those of a kernel that sees the layer without its pool, and pools by code of its own. They begin with
/// LATE.
Table late_pool_constants(const Problem& problem);

/// Families that leave the pool to a second launch. Each is offered if the fused kernel does not fit, or if
/// it computes sums several times because the windows overlap or are padded.
std::vector<Family> then_pool_families(const Problem& problem);
/// One of those.
std::optional<Family> patch_mma_then_pool_family(const Problem& problem);

Vendor cudnn_baseline();

}  // namespace tilesmith::plugin::conv2d
