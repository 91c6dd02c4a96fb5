#include <algorithm>
#include <set>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

constexpr std::size_t kMostOperands = 7;  // The plugins take one more, which is the bias.
constexpr std::size_t kMostEpilogueOperations = 32;

/// A formula that jumps or has poles would magnify the rounding of a sum, so that no kernel could be
/// verified.
bool is_tame(const Formula& formula) {
  static const std::set<std::string> gentle{"", "+", "-", "*", "min", "max", "abs", "erf"};
  return !formula.any_of([](const Formula& part) {
    const bool divides_by_number =
        part.op == "/" && part.arguments[1].is_number() && part.arguments[1].number != 0;
    return !gentle.contains(part.op) && !part.is_activation() && !divides_by_number;
  });
}

/// An input of a pointwise operation as an operand of the `layer`'s epilogue.
std::optional<Use> as_operand(const Graph& graph, const Operation& layer, const Use& use) {
  const Shape sides = channel_sides(graph, layer);
  if (graph.tensors[use.tensor].constant) {
    const std::optional<View> walk = use.view.along(sides, {1});
    return walk ? std::optional(Use{use.tensor, *walk, "channel"}) : std::nullopt;
  }
  const auto fills = [&](const std::optional<View>& walk) {
    return walk && walk->is_dense(graph.count(use.tensor));
  };
  Use operand = graph.whole(use.tensor);
  if (fills(use.view)) {
    operand.method = "output";
  } else if (fills(use.view.along(sides, {0, 2}))) {
    operand.method = "row";
  } else if (const std::int64_t images = layer.keys.value("batch", 0);
             images > 0 && fills(use.view.along({images, sides[0] / images, sides[1], sides[2]}, {0, 2}))) {
    operand.method = "image_channel";
  } else {
    return std::nullopt;
  }
  return operand;
}

/// A norm, and a convolution with a pool, take only an activation.
bool fuse_activation(Graph& graph, Operation& layer, Operation& reader) {
  static const std::set<std::string> rising{"relu", "relu6", "leaky_relu", "tanh", "sigmoid", "hardsigmoid"};
  const Formula& formula = reader.formula;
  if (layer.has_epilogue() || !formula.is_activation() || formula.arguments[0] != Formula::input(0) ||
      reader.inputs.size() != 1 || (layer.kind != Kind::norm && !rising.contains(formula.op)) ||
      graph.tensors[layer.output].dtype != graph.tensors[reader.output].dtype)
    return false;
  layer.formula = formula;
  Graph::replace_with_maker(reader, layer);
  return true;
}

bool fuse_formula(Graph& graph, Operation& layer, Operation& reader) {
  std::vector<Use> inputs = layer.inputs;
  std::vector<Formula> variables;
  for (const Use& use : reader.inputs) {
    if (use.tensor == layer.output) {
      variables.push_back(layer.formula);
      continue;
    }
    const std::optional<Use> operand = as_operand(graph, layer, use);
    if (!operand) return false;
    variables.push_back(Formula::input(inputs.size()));
    inputs.push_back(*operand);
  }
  const Formula formula = reader.formula.with(variables);
  const std::string& dtype = graph.tensors[reader.output].dtype;
  const auto has_that_type = [&](const Use& use) {
    return use.method == "channel" || graph.tensors[use.tensor].dtype == dtype;
  };
  if ((dtype != graph.tensors[layer.output].dtype && dtype != "f32") ||
      !std::all_of(inputs.begin() + 1, inputs.end(), has_that_type) || inputs.size() > 1 + kMostOperands ||
      formula.operations() > kMostEpilogueOperations || !is_tame(formula))
    return false;
  layer.inputs = inputs;
  layer.formula = formula;
  Graph::replace_with_maker(reader, layer);
  return true;
}

}  // namespace

void fuse_epilogues(Graph& graph) {
  graph.fuse_pairs([&](Operation& layer, Operation& reader) {
    if (!reads_in_order(graph, reader, layer.output)) return false;
    if (layer.kind == Kind::norm || layer.keys.contains("pool")) return fuse_activation(graph, layer, reader);
    return (layer.kind == Kind::convolution || layer.is_gemm()) && fuse_formula(graph, layer, reader);
  });
}

}  // namespace tilesmith::importing::graph
