#include <algorithm>
#include <cmath>

#include "core/base/lists.hpp"
#include "models/graph/passes/block_layer.hpp"

namespace tilesmith::importing::graph {
namespace {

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

/// A pointwise `operation` that may be a rotary embedding of the first `rotated` columns of `x`, in which the
/// two halves of each head turn together. Models spell that in many ways, so it is tried on sample values.
struct HalfRotation {
  const Graph& graph;
  const Operation& operation;
  std::int64_t rows, columns, rotated, head_size;
  TensorId x;
  std::map<TensorId, Array> samples;  ///< Of its inputs that are no constants.

  /// Gives an input irregular values.
  void scramble(TensorId tensor) {
    std::vector<float>& values = samples[tensor].values = {};
    for (std::int64_t i = 0; i < graph.count(tensor); ++i)
      values.push_back(static_cast<float>(std::sin(static_cast<double>(i * i % 100'003 + 7 * tensor))));
  }

  std::vector<double> outputs() const {
    const auto variables = transformed(operation.inputs, [&](const Use& use) {
      const auto& constant = graph.tensors[use.tensor].constant;
      return (constant ? *constant : samples.at(use.tensor)).viewed(use.view).values;
    });
    return operation.formula.evaluate(variables, rows * columns);
  }

  /// If its angles are constants, these are their cosines and sines: what becomes of the first half of a
  /// head.
  std::pair<Array, Array> stored_tables() {
    const std::int64_t half = head_size / 2;
    std::vector<float>& values = samples[x].values = {};
    for (std::int64_t i = 0; i < rows * columns; ++i) values.push_back(i % head_size < half ? 1 : 0);
    const std::vector<double> found = outputs();
    const Array turned{{}, {found.begin(), found.end()}};
    return {turned.viewed({{rows, half}, {columns, 1}}), turned.viewed({{rows, half}, {columns, 1}, half})};
  }

  bool turns_by(const Array& cos, const Array& sin) {
    scramble(x);
    const std::vector<double> found = outputs();
    const std::vector<float>& values = samples[x].values;
    const std::int64_t half = head_size / 2, angles = std::ssize(cos.values) / rows;
    for (std::int64_t i = 0; i < rows * columns; ++i) {
      const std::int64_t angle = i / columns * angles + i % angles;
      const float turned = i % head_size < half ? -values[i + half] : values[i - half];
      const float wanted =
          i % columns < rotated ? values[i] * cos.values[angle] + turned * sin.values[angle] : values[i];
      if (!(std::abs(found[i] - wanted) < 1e-5)) return false;
    }
    return true;
  }
};

/// A row of a free length does not know its place in its sequence, so it cannot look up stored angles.
bool add_stored_tables(Block& block, HalfRotation& rotation) {
  if (rotation.graph.tensors[rotation.x].is_per_token) return false;
  const auto [cos, sin] = rotation.stored_tables();
  if (!rotation.turns_by(cos, sin)) return false;
  const std::string dtype = block.step.keys["dtype"];
  block.step.keys.update({{"angles", rotation.head_size / 2}, {"period", rotation.rows}});
  block.step.weights.insert(block.step.weights.end(), {{"cos", dtype, cos}, {"sin", dtype, sin}});
  return true;
}

bool add_computed_tables(Block& block, HalfRotation& rotation, std::vector<TensorId> tables) {
  const Graph& graph = rotation.graph;
  const auto is_table = [&](TensorId table) {
    const std::int64_t count = graph.count(table), full = rotation.rows * rotation.head_size;
    return graph.tensors[table].dtype == block.step.keys["dtype"] && count == graph.count(tables[0]) &&
           (count == full || 2 * count == full) &&
           graph.tensors[table].is_per_token == graph.tensors[rotation.x].is_per_token;
  };
  if (tables.size() != 2 || !std::ranges::all_of(tables, is_table)) return false;
  for (const TensorId table : tables) rotation.scramble(table);
  const auto turns = [&] {
    return rotation.turns_by(rotation.samples[tables[0]], rotation.samples[tables[1]]);
  };
  if (!turns()) {
    std::swap(tables[0], tables[1]);
    if (!turns()) return false;
  }
  block.step.keys["angles"] = graph.count(tables[0]) / rotation.rows;
  block.step.inputs.insert(block.step.inputs.end(), {{"cos", tables[0]}, {"sin", tables[1]}});
  return true;
}

/// If the `operation` rotates the `linear` layer's queries and keys for an attention, adds it.
void add_rotation(const Graph& graph, Block& block, const BlockLayer& linear, const Operation& operation) {
  const Operation* attention = graph.sole_reader(operation.output);
  if (!operation.is_plain() || attention == nullptr || attention->kind != Kind::attention ||
      linear.activation != "none" || graph.count(operation.output) != graph.count(linear.output()) ||
      graph.tensors[operation.output].dtype != block.step.keys["dtype"])
    return;
  const Json& keys = attention->keys;
  const std::int64_t head_size = keys["head_size"], heads = keys["heads"],
                     kv_heads = keys.value("kv_heads", heads);
  if (head_size % 2 != 0 || linear.outputs != (heads + 2 * kv_heads) * head_size) return;
  std::vector<TensorId> tables;
  for (const Use& use : operation.inputs) {
    if (use.tensor != linear.output() && !graph.tensors[use.tensor].constant) add_once(tables, use.tensor);
  }
  HalfRotation rotation{
      graph,     operation,      linear.rows, linear.outputs, (heads + kv_heads) * head_size,
      head_size, linear.output()};
  if (!(tables.empty() ? add_stored_tables(block, rotation) : add_computed_tables(block, rotation, tables)))
    return;
  block.step.keys.update({{"rotated", rotation.rotated}, {"head_size", head_size}});
  block.replaces.push_back(operation.output);
}

}  // namespace

std::optional<Block> norm_linear_from(const Graph& graph, const Operation& operation) {
  using Form = BlockLayer::Form;
  std::optional<BlockLayer> norm = BlockLayer::of(graph, &operation, Form::layer_norm);
  if (!norm) norm = BlockLayer::of(graph, &operation, Form::rms_norm);
  if (!norm || norm->activation != "none" || norm->outputs % 8 != 0 || norm->outputs < 16 ||
      norm->outputs > kMostChannels)
    return std::nullopt;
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
  block.outputs.push_back({"y", block.replaces.back()});
  std::erase_if(readers, [&](const Operation* reader) { return contains(block.replaces, reader->output); });
  if (!readers.empty() || graph.is_output(norm->output())) {
    block.step.keys["keep_norm"] = true;
    block.outputs.push_back({"h", norm->output()});
  }
  return block;
}

}  // namespace tilesmith::importing::graph
