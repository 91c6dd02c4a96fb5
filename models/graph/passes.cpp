#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

void lower(Graph& graph, const Choices& choices) {
  graph.remove_unused();
  if (graph.past) use_caches(graph);
  find_norms(graph);
  fold_padding(graph);
  merge_branches(graph);
  choose_layouts(graph, choices);
  fold_scales(graph);
  // An epilogue is free, so layers take what they can first. Merging then gives them the formulas that fork
  // and join.
  fuse_epilogues(graph);
  if (choices.fuses_pools) fuse_pools(graph);
  share_duplicates(graph);
  merge_pointwise(graph);
  fuse_epilogues(graph);
  pack_projections(graph);
  join_moves(graph);
  drop_rows(graph);
  if (choices.fuses_mlps) fuse_mlps(graph);
  absorb_transposes(graph);
}

}  // namespace tilesmith::importing::graph
