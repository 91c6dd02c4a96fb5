#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

void fuse_pools(Graph& graph) {
  graph.fuse_pairs([&](Operation& layer, Operation& pool) {
    if (layer.kind != Kind::convolution || layer.keys.contains("pool") || pool.kind != Kind::pool ||
        pool.keys["kind"] != "max" || pool.keys["size"] == "global" ||
        pool.keys["layout"] != layer.keys["layout"])
      return false;
    if (layer.has_epilogue() && !layer.has_only_activation()) return false;
    const Json& keys = layer.keys;
    const Shape images{keys["batch"], keys["filters"], layer.window.places(0, keys["height"]),
                       layer.window.places(1, keys["width"])};
    const Shape pooled =
        picked(graph.shape(pool), keys["layout"] == "nhwc" ? Shape{0, 3, 1, 2} : Shape{0, 1, 2, 3});
    if (images != Shape{pool.keys["batch"], pool.keys["channels"], pool.keys["height"], pool.keys["width"]} ||
        !pool.window.why_not_fused(images, pooled).empty())
      return false;
    layer.keys["pool"] = pool.window.fused_key();
    Graph::replace_with_maker(pool, layer);
    return true;
  });
}

}  // namespace tilesmith::importing::graph
