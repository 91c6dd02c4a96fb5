#include <algorithm>
#include <map>

#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

void share_duplicates(Graph& graph) {
  std::vector<const Operation*> earlier;
  std::map<TensorId, TensorId> replaced;
  for (Operation& operation : graph.operations) {
    for (Use& use : operation.inputs) {
      if (replaced.contains(use.tensor)) use.tensor = replaced[use.tensor];
    }
    if (operation.kind != Kind::pointwise || graph.is_output(operation.output)) continue;
    const auto twin = std::ranges::find_if(earlier, [&](const Operation* other) {
      return graph.shape(*other) == graph.shape(operation) && other->formula == operation.formula &&
             graph.tensors[other->output].dtype == graph.tensors[operation.output].dtype &&
             other->axes == operation.axes && graph.reads_alike(other->inputs, operation.inputs);
    });
    if (twin == earlier.end()) {
      earlier.push_back(&operation);
    } else {
      replaced[operation.output] = (*twin)->output;
    }
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
