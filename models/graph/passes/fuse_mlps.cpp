#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

/// One cluster runs a small batch of an MLP. With more weights than this, it would take longer to load them
/// than the whole GPU takes to start another layer.
constexpr std::size_t kMostMlpWeights = 1 << 19;

/// An item may hold several images, as PyTorch's fixed batch does. A pool then gives a row for each.
bool has_a_row_per_image(const Graph& graph, const Operation& layer) {
  if (layer.kind != Kind::linear) return layer.kind == Kind::mlp;
  const Operation* maker = graph.maker(layer.inputs[0].tensor);
  return layer.keys["m"] == 1 ||
         (maker != nullptr && maker->kind == Kind::pool && maker->keys["size"] == "global");
}

const Json& rows_of(const Operation& layer) {
  return layer.keys.at(layer.kind == Kind::mlp ? "batch" : "m");
}

std::size_t weights_in(const Operation& layer) {
  std::size_t count = layer.affine.weights.values.size();
  for (const Affine& hidden : layer.hidden) count += hidden.weights.values.size();
  return count;
}

}  // namespace

void fuse_mlps(Graph& graph) {
  graph.fuse_pairs([&](Operation& first, Operation& last) {
    if (!has_a_row_per_image(graph, first) || last.kind != Kind::linear || rows_of(last) != rows_of(first) ||
        last.inputs.size() != 1 || graph.tensors[first.output].dtype == "f32" ||
        weights_in(first) + weights_in(last) > kMostMlpWeights)
      return false;
    if (first.has_epilogue() && !first.has_only_activation()) return false;
    const std::string activation = first.has_epilogue() ? first.formula.op : "none";
    if (first.keys.value("activation", activation) != activation) return false;

    Shape widths =
        first.kind == Kind::mlp ? first.keys["widths"].get<Shape>() : Shape{first.keys["k"], first.keys["n"]};
    widths.push_back(last.keys["n"]);
    last.kind = Kind::mlp;
    last.name = first.name;
    last.inputs = first.inputs;
    last.keys = {{"batch", rows_of(first)}, {"widths", widths}, {"activation", activation}};
    last.hidden = std::move(first.hidden);
    last.hidden.push_back(std::move(first.affine));
    return true;
  });
}

}  // namespace tilesmith::importing::graph
