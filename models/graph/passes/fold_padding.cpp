#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

bool counts_zeros(const Operation& reader) {
  if (reader.kind != Kind::pool) return reader.kind == Kind::convolution;
  return reader.keys["kind"] == "average" && !reader.keys.value("ceil_mode", false) &&
         reader.keys.value("count_padding", true);
}

}  // namespace

void fold_padding(Graph& graph) {
  for (Operation& reader : graph.operations) {
    const Operation* pad = counts_zeros(reader) ? graph.maker(reader.inputs[0].tensor) : nullptr;
    if (pad == nullptr || pad->inputs[0].method != "pad") continue;
    const Use& source = pad->inputs[0];
    const Shape before = source.settings["before"], &from = source.view.shape, &to = graph.shape(*pad);
    if (source.settings.contains("mode") || source.settings.contains("value") || from[0] != to[0] ||
        from[1] != to[1])
      continue;
    Window window = reader.window;
    bool fits = true;
    for (std::size_t side = 0; side < 4; ++side) {
      const std::size_t axis = side / 2 + 2;
      window.padding[side] += side % 2 == 0 ? before[axis] : to[axis] - from[axis] - before[axis];
      // Each window of a pool must hold a real pixel.
      fits = fits && (reader.kind != Kind::pool ||
                      (window.padding[side] < window.size[side / 2] && window.dilation[side / 2] == 1));
    }
    if (!fits) continue;
    reader.window = window;
    reader.inputs[0] = graph.whole(source.tensor);
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
