#pragma once

#include <optional>

#include "models/graph/blocks.hpp"

namespace tilesmith::importing::graph {

/// An operation in the terms that the fused plugins have in common. It reads and writes one 16-bit type,
/// with the channels last, and gives activation((its sums + bias) * scale + residual).
struct BlockLayer {
  /// A stem is a square convolution of an image with few channels.
  enum class Form { linear, stem, depthwise, layer_norm, rms_norm };

  const Operation* operation = nullptr;
  std::int64_t rows = 0, inputs = 0, outputs = 0;  ///< The rows are those of the output.
  std::string activation = "none";
  std::vector<float> scale;  ///< Empty for none.
  std::optional<TensorId> residual;

  /// Nothing if the operation is null, or has no such form. A 1x1 convolution is linear too.
  static std::optional<BlockLayer> of(const Graph& graph, const Operation* operation, Form form);

  TensorId input() const { return operation->inputs[0].tensor; }
  TensorId output() const { return operation->output; }
  bool only_activates() const { return scale.empty() && !residual; }
};

/// A block that starts with this layer's input as its x.
Block begin_block(const Graph& graph, std::string plugin, const BlockLayer& first);

/// Makes the block replace the layer, whose weights and bias it takes as the buffers with these names.
void add_layer(Block& block, const BlockLayer& layer, const std::string& weights, const std::string& bias);

/// The same with the buffers `<name>_w` and `<name>_bias`.
void add_layer(Block& block, const BlockLayer& layer, const std::string& name);

/// Adds the keys that describe a depthwise filter, but for its channels.
void add_filter_keys(Block& block, const BlockLayer& filter);

/// Adds the keys that describe the images of a stem that the block starts with.
void add_image_keys(Block& block, const BlockLayer& stem);

/// The block `norm_linear` that starts at this operation, if it is a norm before a linear layer.
std::optional<Block> norm_linear_from(const Graph& graph, const Operation& operation);

}  // namespace tilesmith::importing::graph
