#pragma once

#include "models/graph/steps.hpp"

namespace tilesmith::importing::graph {

/// A weights buffer of a block that one of the replaced steps has too.
struct SharedWeights {
  std::string buffer;
  TensorId step;  ///< By its output.
  std::string buffer_of_step;
};

/// A fused step, which the tuner races against the steps that it replaces.
struct Block {
  Step step;  ///< Its weights are only those that no replaced step has.
  std::vector<Binding> outputs;
  std::vector<TensorId> replaces;  ///< The steps' outputs, in running order.
  std::vector<SharedWeights> shared;
};

/// The blocks of a lowered graph that a fused plugin has a fast kernel for.
std::vector<Block> find_blocks(const Graph& graph, const Choices& choices);

}  // namespace tilesmith::importing::graph
