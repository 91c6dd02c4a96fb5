#include <algorithm>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

/// The key that counts the rows, if the layer computes each row from that row of its inputs. Otherwise null.
const char* key_of_rows(const Operation& layer) {
  if (layer.kind == Kind::norm) return layer.keys.contains("inner") ? nullptr : "rows";
  const auto follows_rows = [](const Use& use) { return use.method != "image_channel"; };
  return layer.is_gemm() && std::ranges::all_of(layer.inputs, follows_rows) ? "m" : nullptr;
}

/// The first and the last element of the tensor that anything reads.
std::pair<std::int64_t, std::int64_t> needed_elements(const Graph& graph, TensorId tensor) {
  const std::pair<std::int64_t, std::int64_t> all{0, graph.count(tensor) - 1};
  if (graph.is_output(tensor)) return all;
  std::pair needed{all.second, all.first};
  for (const Operation* reader : graph.readers(tensor)) {
    if (reader->kind != Kind::pointwise) return all;
    for (const Use& use : reader->inputs) {
      const auto [first, last] = use.view.reach();
      if (use.tensor == tensor) needed = {std::min(needed.first, first), std::max(needed.second, last)};
    }
  }
  return needed;
}

/// Takes out the copies of the layer's output that change nothing. One that the caller reads is the layer's
/// output from then on.
void skip_copies(Graph& graph, Operation& layer) {
  for (Operation& copy : graph.operations) {
    if (!copy.is_plain() || copy.has_epilogue() || copy.inputs[0].tensor != layer.output ||
        !graph.is_whole(copy.inputs[0]) ||
        graph.tensors[copy.output].dtype != graph.tensors[layer.output].dtype)
      continue;
    if (graph.is_output(copy.output) && graph.is_output(layer.output)) continue;
    for (Operation& reader : graph.operations) {
      for (Use& use : reader.inputs) use.tensor = use.tensor == copy.output ? layer.output : use.tensor;
    }
    for (Port& port : graph.outputs) port.tensor = port.tensor == copy.output ? layer.output : port.tensor;
  }
}

}  // namespace

void drop_rows(Graph& graph) {
  for (std::ptrdiff_t place = std::ssize(graph.operations); place-- > 0;) {
    Operation& layer = graph.operations[place];
    const char* key = key_of_rows(layer);
    if (key == nullptr) continue;
    const std::int64_t rows = layer.keys[key], width = graph.count(layer.output) / rows;
    const auto [first, last] = needed_elements(graph, layer.output);
    const std::int64_t start = first / width, kept = last / width - start + 1;
    // Each input then needs a copy, which a small saving would not pay for.
    if (kept < 1 || 4 * kept > rows) continue;

    layer.keys[key] = kept;
    graph.tensors[layer.output].shape = {kept, width};
    for (Operation& reader : graph.operations) {
      for (Use& use : reader.inputs) use.view.offset -= use.tensor == layer.output ? start * width : 0;
    }
    skip_copies(graph, layer);
    std::vector<Operation> copies;
    for (Use& use : layer.inputs) {
      if (use.method == "channel") continue;
      const std::int64_t length = graph.count(use.tensor) / rows;
      const View view{{kept * length}, {1}, start * length};
      const TensorId part = graph.add({view.shape, graph.tensors[use.tensor].dtype});
      copies.push_back({.name = layer.name + ".rows", .inputs = {{use.tensor, view}}, .output = part});
      use = {part, View::dense(view.shape), use.method};
    }
    graph.operations.insert(graph.operations.begin() + place, copies.begin(), copies.end());
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
