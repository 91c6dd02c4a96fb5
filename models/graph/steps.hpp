#pragma once

#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

/// A buffer of a step, and the tensor that it reads or writes.
struct Binding {
  std::string buffer;
  TensorId tensor;
};

/// A weights buffer of a step.
struct Weights {
  std::string buffer, dtype;
  Array array;
};

/// An operation in the terms of its plugin.
struct Step {
  std::string plugin;
  Json keys;  ///< For one item.
  std::vector<Binding> inputs;
  std::vector<Weights> weights;
  std::vector<Binding> updated;  ///< In place.
};

/// It takes the operation's weights away.
Step step_of(const Graph& graph, Operation& operation, const Choices& choices);

}  // namespace tilesmith::importing::graph
