#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

void absorb_transposes(Graph& graph) {
  graph.fuse_pairs([&](Operation& layer, Operation& copy) {
    // The fast kernels for groups keep the channels last, and a residual is laid out like the output.
    if (layer.kind != Kind::convolution || layer.keys["layout"] != "nhwc" || layer.keys.contains("groups") ||
        contains(layer.inputs, "output", &Use::method) || !copy.is_plain() || copy.has_epilogue())
      return false;
    const Shape sides = channel_sides(graph, layer);
    const std::int64_t images = layer.keys["batch"];
    const View channels_first = View::dense({images, sides[0] / images, sides[1]}).transposed({0, 2, 1});
    const std::string& dtype = graph.tensors[copy.output].dtype;
    if (copy.inputs[0].view.coalesced() != channels_first.coalesced() ||
        (dtype != graph.tensors[layer.output].dtype && (dtype != "f32" || layer.inputs.size() > 1)))
      return false;
    layer.keys["layout"] = "nchw";
    if (layer.keys.erase("input_layout") == 0) layer.keys["input_layout"] = "nhwc";
    layer.affine.weights = layer.affine.weights.transposed({0, 3, 1, 2});
    graph.tensors[copy.output].shape = channels_first.shape;
    Graph::replace_with_maker(copy, layer);
    return true;
  });
}

}  // namespace tilesmith::importing::graph
