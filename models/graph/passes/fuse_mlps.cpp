#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

/// One cluster runs a small batch of an MLP. With more weights than this, it would take longer to load them
/// than the whole GPU takes to start another layer.
constexpr std::size_t kMostMlpWeights = 1 << 19;

bool has_one_row(const Operation& layer) {
  return layer.kind == Kind::mlp || (layer.kind == Kind::linear && layer.keys["m"] == 1);
}

std::size_t weights_in(const Operation& layer) {
  std::size_t count = layer.affine.weights.values.size();
  for (const Affine& hidden : layer.hidden) count += hidden.weights.values.size();
  return count;
}

}  // namespace

void fuse_mlps(Graph& graph) {
  graph.fuse_pairs([&](Operation& first, Operation& last) {
    if (!has_one_row(first) || !has_one_row(last) || last.kind != Kind::linear || last.inputs.size() != 1 ||
        graph.tensors[first.output].dtype == "f32" || weights_in(first) + weights_in(last) > kMostMlpWeights)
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
    last.keys = {{"batch", 1}, {"widths", widths}, {"activation", activation}};
    last.hidden = std::move(first.hidden);
    last.hidden.push_back(std::move(first.affine));
    return true;
  });
}

}  // namespace tilesmith::importing::graph
