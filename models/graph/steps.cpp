#include "models/graph/steps.hpp"

#include <fmt/format.h>

#include <map>

#include "core/base/lists.hpp"
#include "models/graph/free_length.hpp"

namespace tilesmith::importing::graph {
namespace {

/// Says it with `activation` and `residual` where they can, as the kernels and the vendors are fastest with
/// those.
bool add_plain_epilogue(const Operation& layer, Step& step) {
  const Formula x = Formula::input(0), skip = Formula::input(1);
  const Formula& sum = layer.formula.is_activation() ? layer.formula.arguments[0] : layer.formula;
  const bool has_residual = (sum == x + skip || sum == skip + x) && layer.inputs[1].method == "output";
  if (sum != x && !has_residual) return false;
  if (!layer.affine.bias.empty()) step.keys["bias"] = true;
  if (has_residual) {
    step.keys["residual"] = true;
    step.inputs.push_back({"residual", layer.inputs[1].tensor});
  }
  if (layer.formula.is_activation()) step.keys["activation"] = layer.formula.op;
  return true;
}

void add_expression(const Graph& graph, const Operation& layer, Step& step) {
  static const std::map<std::string, std::string> stems{
      {"output", "skip"}, {"channel", "constant"}, {"row", "row"}, {"image_channel", "gate"}};
  std::vector<std::string> names{"acc"};
  std::vector<Formula> variables{Formula::input(0)};
  Json operands = Json::object();
  if (!layer.affine.bias.empty()) {
    operands["bias"] = "channel";
    variables[0] = variables[0] + Formula::input(layer.inputs.size());
  }
  for (std::size_t place = 1; place < layer.inputs.size(); ++place) {
    const Use& use = layer.inputs[place];
    const std::string& stem = stems.at(use.method);
    const std::string name = operands.contains(stem) ? fmt::format("{}{}", stem, place) : stem;
    names.push_back(name);
    variables.push_back(Formula::input(place));
    if (use.method == "channel") {
      std::vector<float> values = graph.tensors[use.tensor].constant->viewed(use.view).values;
      operands[name] = {{"kind", "channel"}, {"dtype", "f32"}};
      step.weights.push_back({name, "f32", {{std::ssize(values)}, std::move(values)}});
    } else {
      operands[name] = use.method;
      step.inputs.push_back({name, use.tensor});
    }
  }
  names.emplace_back("bias");
  step.keys["epilogue"] = layer.formula.with(variables).text(names);
  if (!operands.empty()) step.keys["operands"] = operands;
}

Step layer_step(const Graph& graph, Operation& layer, const Choices& choices) {
  static const std::map<Kind, std::array<const char*, 3>> names{{Kind::convolution, {"conv2d", "x", "w"}},
                                                                {Kind::linear, {"gemm", "a", "b"}},
                                                                {Kind::quantised, {"gemm", "a", "scales"}},
                                                                {Kind::norm, {"norm", "x", "scale"}},
                                                                {Kind::pool, {"pool", "x", ""}}};
  const auto [plugin, input, weights] = names.at(layer.kind);
  const std::string &dtype = graph.tensors[layer.inputs[0].tensor].dtype,
                    &out_dtype = graph.tensors[layer.output].dtype;
  const bool multiplies = layer.kind == Kind::convolution || layer.kind == Kind::linear;
  const bool may_round = multiplies && (layer.kind == Kind::convolution || !choices.keeps_linears_exact);
  Step step{plugin,
            {{"dtype", may_round && choices.uses_tf32 ? "tf32" : dtype}},
            {{input, layer.inputs[0].tensor}}};
  if (out_dtype != dtype) step.keys["out_dtype"] = out_dtype;
  step.keys.update(layer.keys);
  // A model stores it in f32, whose digits beyond the seventh are noise.
  if (step.keys.contains("epsilon"))
    step.keys["epsilon"] = Json::parse(fmt::format("{:e}", step.keys["epsilon"].get<float>()));
  Affine& affine = layer.affine;
  if (!affine.weights.values.empty()) {
    if (layer.kind == Kind::norm) step.keys["scale"] = true;
    step.weights.push_back({weights, dtype, std::move(affine.weights)});
  }
  for (FixedWeights& fixed : layer.fixed_weights)
    step.weights.push_back({fixed.buffer, fixed.dtype.empty() ? dtype : fixed.dtype, std::move(fixed.array)});
  if (!affine.bias.empty())
    step.weights.push_back({"bias", out_dtype, {{std::ssize(affine.bias)}, affine.bias}});
  if (!add_plain_epilogue(layer, step)) add_expression(graph, layer, step);
  return step;
}

Step mlp_step(const Graph& graph, Operation& mlp) {
  const std::string &dtype = graph.tensors[mlp.inputs[0].tensor].dtype,
                    &out_dtype = graph.tensors[mlp.output].dtype;
  Step step{"mlp", {{"dtype", dtype}}, {{"x", mlp.inputs[0].tensor}}};
  if (out_dtype != dtype) step.keys["out_dtype"] = out_dtype;
  step.keys.update(mlp.keys);
  if (mlp.has_epilogue()) step.keys["epilogue"] = mlp.formula.text({"acc"});
  std::vector<Affine> layers = std::move(mlp.hidden);
  layers.push_back(std::move(mlp.affine));
  for (std::size_t i = 0; i < layers.size(); ++i) {
    auto& [weights, bias] = layers[i];
    bias.resize(weights.shape[0]);
    step.weights.push_back({fmt::format("w{}", i), dtype, std::move(weights)});
    step.weights.push_back(
        {fmt::format("b{}", i), i + 1 < layers.size() ? dtype : out_dtype, {{std::ssize(bias)}, bias}});
  }
  return step;
}

Step attention_step(const Graph& graph, Operation& attention) {
  const std::string& dtype = graph.tensors[attention.output].dtype;
  Step step{"attention", {{"dtype", dtype}}};
  step.keys.update(attention.keys);
  for (const Use& use : attention.inputs)
    (use.method.ends_with("_cache") ? step.updated : step.inputs).push_back({use.method, use.tensor});
  if (graph.tensors[attention.output].is_per_token) step.keys["max_length"] = graph.max_length;
  if (!attention.affine.weights.values.empty())
    step.weights.push_back({"bias", dtype, std::move(attention.affine.weights)});
  return step;
}

/// With "length" in the place of its first side, if it `has_length`.
Json sides_of(const Shape& shape, bool has_length) {
  Json sides = shape;
  if (has_length) sides[0] = "length";
  return sides;
}

/// Adds the input to the step, and gives its table.
Json pointwise_input(const Graph& graph, const Operation& operation, std::size_t place, Step& step) {
  constexpr std::int64_t kMostKeptInF32 = 1 << 16;
  const Use& use = operation.inputs[place];
  const Tensor& tensor = graph.tensors[use.tensor];
  const std::string name = fmt::format("x{}", place), own_type = step.keys["dtype"];
  const bool is_indices = use.method == "indices", is_plain = use.method.empty() || is_indices;
  View once = use.view;  // Without its broadcasts.
  for (std::size_t axis = 0; axis < once.shape.size() && is_plain; ++axis)
    once.shape[axis] = once.strides[axis] == 0 ? 1 : once.shape[axis];

  Json table{{"name", name}};
  std::string dtype = tensor.dtype;
  const bool walks = walks_length(graph, operation, use), has_length = walks && once.shape[0] > 1;
  if (tensor.constant || (once.is_dense(graph.count(use.tensor)) && has_length == tensor.is_per_token)) {
    if (const Json sides = sides_of(once.shape, has_length); sides != step.keys["shape"])
      table["shape"] = sides;
  } else {
    table["shape"] =
        tensor.shape.empty() || tensor.shape.size() > 8 ? Shape{graph.count(use.tensor)} : tensor.shape;
    if (tensor.is_per_token)
      table["shape"] = Json::array({"length", graph.count(use.tensor) / graph.max_length});
    table["strides"] = use.view.strides;
    if (use.view.offset != 0) table["offset"] = use.view.offset;
    if (!is_plain) table["extent"] = sides_of(use.view.shape, walks);
  }
  // The network is verified on the values of a tensor's first reader, and a mean may weigh by a mask.
  const auto takes_as_mask = [&](const Operation* reader) {
    return find_in(reader->inputs, operation.output, &Use::tensor)->method == "mask";
  };
  if (tensor.is_integer() && operation.inputs.size() == 1 &&
      std::ranges::any_of(graph.readers(operation.output), takes_as_mask))
    table["range"] = {0, 1};
  if (use.tensor == graph.past) {  // As the attention's own, since the network is timed on these values.
    const std::int64_t tokens = graph.caches.front().shape[1];
    table["range"] = {tokens / 2, tokens - 1};
  }
  if (tensor.constant) {
    dtype = is_indices ? "i32" : count_of(once.shape) <= kMostKeptInF32 ? "f32" : own_type;
    table["weights"] = true;
    step.weights.push_back({name, dtype, tensor.constant->viewed(once)});
  } else {
    step.inputs.push_back({name, use.tensor});
  }
  if (dtype != own_type) table["dtype"] = dtype;
  if (!use.settings.is_null()) table[use.method == "part" ? "resize" : use.method] = use.settings;
  if (use.method == "gather") table["gather"]["indices"] = fmt::format("x{}", place + 1);
  return table;
}

Step pointwise_step(const Graph& graph, const Operation& operation) {
  const Tensor& output = graph.tensors[operation.output];
  Step step{"pointwise",
            {{"dtype", output.is_integer() ? "f32" : output.dtype},
             {"batch", 1},
             {"shape", sides_of(output.shape, output.is_per_token)}}};
  const auto is_per_token = [&](const Use& use) { return graph.tensors[use.tensor].is_per_token; };
  if (output.is_per_token || std::ranges::any_of(operation.inputs, is_per_token) ||
      operation.formula.uses(operation.inputs.size()))
    step.keys.update({{"length", graph.max_length}, {"max_length", graph.max_length}});
  if (output.is_integer()) step.keys["out_dtype"] = output.dtype;
  Json inputs = Json::array(), parts = Json::array();
  std::vector<std::string> names;
  for (std::size_t place = 0; place < operation.inputs.size(); ++place) {
    inputs.push_back(pointwise_input(graph, operation, place, step));
    const bool is_part = operation.inputs[place].method == "part";
    names.push_back(is_part ? "concat" : inputs.back()["name"].get<std::string>());
    if (is_part) parts.push_back(inputs.back()["name"]);
  }
  names.emplace_back("length");
  if (!operation.formula.op.empty()) step.keys["expression"] = operation.formula.text(names);
  if (!parts.empty()) step.keys["concat"] = {{"axis", operation.axes[0]}, {"inputs", parts}};
  step.keys["inputs"] = inputs;
  return step;
}

/// The plugin `pool` has no free length.
Step token_mean_step(const Graph& graph, const Operation& pool) {
  return {"pointwise",
          {{"dtype", graph.tensors[pool.output].dtype},
           {"batch", 1},
           {"shape", Json::array({"length", graph.count(pool.output)})},
           {"length", graph.max_length},
           {"max_length", graph.max_length},
           {"average", true},
           {"inputs", Json::array({{{"name", "x"}}})}},
          {{"x", pool.inputs[0].tensor}}};
}

}  // namespace

Step step_of(const Graph& graph, Operation& operation, const Choices& choices) {
  if (operation.kind == Kind::pool && graph.tensors[operation.inputs[0].tensor].is_per_token &&
      !graph.tensors[operation.output].is_per_token)
    return token_mean_step(graph, operation);
  if (operation.kind == Kind::mlp) return mlp_step(graph, operation);
  if (operation.kind == Kind::attention) return attention_step(graph, operation);
  return operation.kind == Kind::pointwise ? pointwise_step(graph, operation)
                                           : layer_step(graph, operation, choices);
}

}  // namespace tilesmith::importing::graph
