#pragma once

#include "core/base/safetensors_writer.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {

struct NetworkConfig {
  Json layers, network;  ///< The [[layer]] tables, and the [[network]].
  std::vector<NamedTensor> weights;
  std::vector<std::string> notes;
};

/// Describes a lowered graph as the network "model". The `lengths` count only if its length is free. Weights
/// that their type cannot hold are an InputError.
NetworkConfig network_config(Graph graph, const Choices& choices, const Shape& batches, const Shape& lengths,
                             const std::string& weights_file);

}  // namespace tilesmith::importing::graph
