#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "models/graph/passes/block_layer.hpp"

namespace tilesmith::importing::graph {
namespace {

/// Only within these limits can one launch hold the norm and win its race. Beyond them the block must save
/// a gate's or a rotation's launch.
constexpr std::int64_t kMostNormRows = 32, kMostNormChannels = 4096;
constexpr std::int64_t kMostChannels = 16384;

/// The activation that the formula applies to this variable, if that is all that it does.
std::optional<std::string> activation_on(const Formula& formula, std::size_t variable) {
  if (formula == Formula::input(variable)) return "none";
  if (formula.is_activation() && formula.arguments[0] == Formula::input(variable)) return formula.op;
  return std::nullopt;
}

/// If the `second` linear layer reads the same rows as the `first`, and multiplies by its output, adds both.
bool add_gated_layers(const Graph& graph, Block& block, const BlockLayer& first, const Operation& second) {
  const Formula& product = second.formula;
  if (second.kind != Kind::linear || second.keys != first.operation->keys || second.inputs.size() != 2 ||
      second.inputs[0].tensor != first.input() || second.inputs[1].method != "output" || product.op != "*" ||
      graph.tensors[second.output].dtype != block.step.keys["dtype"])
    return false;
  const std::size_t side = product.arguments[0].uses(0) ? 0 : 1;
  const auto own = activation_on(product.arguments[side], 0),
             late = activation_on(product.arguments[1 - side], 1);
  if (!own || !late || std::ranges::count(std::array{*own, *late, first.activation}, "none") < 2)
    return false;
  const bool is_gate = *own != "none";
  block.step.keys.update({{"gated", true},
                          {"activation", is_gate           ? *own
                                         : *late != "none" ? *late
                                                           : first.activation}});
  add_layer(block, first, is_gate ? "up" : "linear");
  add_layer(block, {.operation = &second, .outputs = first.outputs}, is_gate ? "linear" : "up");
  return true;
}

/// A rotary embedding of the first `rotated` columns, in which the two halves of each head turn together.
struct HalfRotation {
  std::int64_t rows, columns, rotated, head_size;
  TensorId x, cos = 0, sin = 0;

  /// Models spell it in many ways, so the pointwise `operation` is tried on irregular values.
  bool is_computed_by(const Graph& graph, const Operation& operation) const {
    std::map<TensorId, Array> samples;
    for (const TensorId tensor : {x, cos, sin}) {
      std::vector<float>& values = samples[tensor].values;
      for (std::int64_t i = 0; i < graph.count(tensor); ++i)
        values.push_back(static_cast<float>(std::sin(static_cast<double>(i * i % 100'003 + 7 * tensor))));
    }
    const auto variables = transformed(operation.inputs, [&](const Use& use) {
      const auto& constant = graph.tensors[use.tensor].constant;
      return (constant ? *constant : samples.at(use.tensor)).viewed(use.view).values;
    });
    const std::vector<double> found = operation.formula.evaluate(variables, rows * columns);
    const std::vector<float>& values = samples[x].values;
    const std::int64_t half = head_size / 2, angles = graph.count(cos) / rows;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const std::int64_t angle = i / columns * angles + i % angles;
      const float turned = i % head_size < half ? -values[i + half] : values[i - half];
      const float wanted = i % columns < rotated
                               ? values[i] * samples[cos].values[angle] + turned * samples[sin].values[angle]
                               : values[i];
      if (!(std::abs(found[i] - wanted) < 1e-5)) return false;
    }
    return true;
  }
};

/// If the `operation` rotates the `linear` layer's queries and keys for an attention, adds it.
void add_rotation(const Graph& graph, Block& block, const BlockLayer& linear, const Operation& operation) {
  const Operation* attention = graph.sole_reader(operation.output);
  if (!operation.is_plain() || attention == nullptr || attention->kind != Kind::attention ||
      linear.activation != "none" || graph.count(operation.output) != graph.count(linear.output()) ||
      graph.tensors[operation.output].dtype != block.step.keys["dtype"])
    return;
  std::vector<TensorId> tables;
  for (const Use& use : operation.inputs) {
    if (use.tensor != linear.output() && !graph.tensors[use.tensor].constant) add_once(tables, use.tensor);
  }
  const Json& keys = attention->keys;
  const std::int64_t head_size = keys["head_size"], heads = keys["heads"],
                     kv_heads = keys.value("kv_heads", heads);
  const auto is_table = [&](TensorId table) {
    const std::int64_t count = graph.count(table), full = linear.rows * head_size;
    return graph.tensors[table].dtype == block.step.keys["dtype"] && count == graph.count(tables[0]) &&
           (count == full || 2 * count == full) &&
           graph.tensors[table].is_per_token == graph.tensors[linear.output()].is_per_token;
  };
  if (tables.size() != 2 || !std::ranges::all_of(tables, is_table) || head_size % 2 != 0 ||
      linear.outputs != (heads + 2 * kv_heads) * head_size)
    return;
  for (const std::size_t first : {0, 1}) {
    const HalfRotation rotation{linear.rows,      linear.outputs,  (heads + kv_heads) * head_size,
                                head_size,        linear.output(), tables[first],
                                tables[1 - first]};
    if (!rotation.is_computed_by(graph, operation)) continue;
    block.step.keys.update({{"rotated", rotation.rotated},
                            {"head_size", head_size},
                            {"angles", graph.count(rotation.cos) / linear.rows}});
    block.step.inputs.insert(block.step.inputs.end(), {{"cos", rotation.cos}, {"sin", rotation.sin}});
    return block.replaces.push_back(operation.output);
  }
}

}  // namespace

std::optional<Block> norm_linear_from(const Graph& graph, const Operation& operation,
                                      const Choices& choices) {
  using Form = BlockLayer::Form;
  std::optional<BlockLayer> norm = BlockLayer::of(graph, &operation, Form::layer_norm);
  if (!norm) norm = BlockLayer::of(graph, &operation, Form::rms_norm);
  if (!norm || norm->activation != "none" || norm->outputs % 8 != 0 || norm->outputs < 16 ||
      norm->outputs > kMostChannels)
    return std::nullopt;
  const std::int64_t rows = graph.tensors[norm->output()].is_per_token
                                ? norm->rows / graph.max_length * choices.least_length
                                : norm->rows;
  std::vector<const Operation*> readers = graph.readers(norm->output());
  const auto linear = BlockLayer::of(graph, readers.empty() ? nullptr : readers[0], Form::linear);
  if (!linear || linear->input() != norm->output() || linear->inputs != norm->outputs ||
      !linear->only_activates())
    return std::nullopt;

  Block block = begin_block(graph, "norm_linear", *norm);
  block.step.keys.update({{"batch", norm->rows},
                          {"channels", norm->outputs},
                          {"filters", linear->outputs},
                          {"kind", operation.keys.at("kind")},
                          {"epsilon", operation.keys.at("epsilon")}});
  add_layer(block, *norm, "scale", "bias");
  // A block runs in the place of its last step, so any other readers of the norm must come after that one.
  const Operation* next = graph.sole_reader(linear->output());
  if (readers.size() > 1 && readers[1] < next) next = nullptr;
  if (next == nullptr || !add_gated_layers(graph, block, *linear, *next)) {
    block.step.keys["activation"] = linear->activation;
    add_layer(block, *linear, "linear");
    if (next != nullptr && !contains(readers, next)) add_rotation(graph, block, *linear, *next);
  }
  const bool is_small = rows * choices.least_batch <= kMostNormRows && norm->outputs <= kMostNormChannels;
  if (!is_small && !block.step.keys.contains("gated") && !block.step.keys.contains("rotated"))
    return std::nullopt;
  block.outputs.push_back({"y", block.replaces.back()});
  std::erase_if(readers, [&](const Operation* reader) { return contains(block.replaces, reader->output); });
  if (!readers.empty() || graph.is_output(norm->output())) {
    block.step.keys["keep_norm"] = true;
    block.outputs.push_back({"h", norm->output()});
  }
  return block;
}

}  // namespace tilesmith::importing::graph
