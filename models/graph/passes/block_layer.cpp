#include "models/graph/passes/block_layer.hpp"

namespace tilesmith::importing::graph {
namespace {

bool has_block_form(const Operation& operation, BlockLayer::Form form) {
  const Json& keys = operation.keys;
  if (const bool is_rms = form == BlockLayer::Form::rms_norm; is_rms || form == BlockLayer::Form::layer_norm)
    return operation.kind == Kind::norm && keys.at("kind") == (is_rms ? "rms" : "layer") &&
           !keys.contains("inner");
  if (operation.kind == Kind::linear) return form == BlockLayer::Form::linear;
  if (operation.kind != Kind::convolution || keys.at("layout") != "nhwc" || keys.contains("pool"))
    return false;
  const Window& window = operation.window;
  const bool is_square = window.size[0] == window.size[1] && window.stride[0] == window.stride[1] &&
                         window.dilation == Shape{1, 1} && std::ranges::max(window.padding) < window.size[0];
  if (form == BlockLayer::Form::stem)
    return is_square && !keys.contains("groups") && keys.at("channels") <= 4;
  if (keys.contains("input_layout")) return false;
  if (form == BlockLayer::Form::linear) return window == Window() && !keys.contains("groups");
  return is_square && keys.value("groups", Json(1)) == keys.at("channels") &&
         keys.at("filters") == keys.at("channels");
}

/// If the formula is `op` of something and an operand of this `kind`, it becomes that something.
const Use* peel_operand(Formula& formula, const Operation& layer, const char* op, const char* kind) {
  if (formula.op != op || formula.arguments.size() != 2) return nullptr;
  for (std::size_t side = 0; side < 2; ++side) {
    const int variable = formula.arguments[side].variable;
    if (variable <= 0 || layer.inputs[variable].method != kind) continue;
    formula = Formula(formula.arguments[1 - side]);
    return &layer.inputs[variable];
  }
  return nullptr;
}

}  // namespace

std::optional<BlockLayer> BlockLayer::of(const Graph& graph, const Operation* operation, Form form) {
  if (operation == nullptr || !has_block_form(*operation, form)) return std::nullopt;
  BlockLayer layer{operation};
  const std::string& dtype = graph.tensors[layer.input()].dtype;
  if ((dtype != "f16" && dtype != "bf16") || graph.tensors[layer.output()].dtype != dtype)
    return std::nullopt;
  layer.outputs = channel_sides(graph, *operation)[1];
  layer.rows = graph.count(layer.output()) / layer.outputs;
  layer.inputs = form == Form::linear ? graph.count(layer.input()) / layer.rows : layer.outputs;

  Formula formula = operation->formula;
  if (formula.is_activation()) {
    layer.activation = formula.op;
    formula = Formula(formula.arguments[0]);
  }
  if (const Use* residual = peel_operand(formula, *operation, "+", "output"))
    layer.residual = residual->tensor;
  if (const Use* scale = peel_operand(formula, *operation, "*", "channel"))
    layer.scale = graph.tensors[scale->tensor].constant->viewed(scale->view).values;
  return formula == Formula::input(0) ? std::optional(layer) : std::nullopt;
}

Block begin_block(const Graph& graph, std::string plugin, const BlockLayer& first) {
  return {
      .step = {std::move(plugin), {{"dtype", graph.tensors[first.input()].dtype}}, {{"x", first.input()}}}};
}

void add_layer(Block& block, const BlockLayer& layer, const std::string& weights, const std::string& bias) {
  const auto take = [&](const std::string& buffer, const char* own_name, bool is_missing, float neutral) {
    if (!is_missing) return block.shared.push_back({buffer, layer.output(), own_name});
    block.step.weights.push_back(
        {buffer, block.step.keys.at("dtype"), {{layer.outputs}, std::vector(layer.outputs, neutral)}});
  };
  const Operation& operation = *layer.operation;
  take(weights,
       operation.kind == Kind::convolution ? "w"
       : operation.kind == Kind::linear    ? "b"
                                           : "scale",
       operation.affine.weights.values.empty(), 1);
  take(bias, "bias", operation.affine.bias.empty(), 0);
  block.replaces.push_back(layer.output());
}

void add_layer(Block& block, const BlockLayer& layer, const std::string& name) {
  add_layer(block, layer, name + "_w", name + "_bias");
}

void add_filter_keys(Block& block, const BlockLayer& filter) {
  for (const char* key : {"batch", "height", "width", "filter_size"})
    block.step.keys[key] = filter.operation->keys.at(key);
  const Window& window = filter.operation->window;
  if (window.stride[0] != 1) block.step.keys["stride"] = window.stride[0];
  if (window.padding != Shape(4, window.size[0] / 2)) block.step.keys["padding"] = shortest(window.padding);
}

void add_image_keys(Block& block, const BlockLayer& stem) {
  const Json& keys = stem.operation->keys;
  for (const char* key : {"batch", "channels", "height", "width", "input_layout"}) {
    if (keys.contains(key)) block.step.keys[key] = keys[key];
  }
}

}  // namespace tilesmith::importing::graph
