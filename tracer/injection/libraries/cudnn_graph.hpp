#pragma once

#include <map>
#include <memory>

#include "tracer/injection/libraries/cudnn_tensors.hpp"

namespace tilesmith::trace {

/// A descriptor of cuDNN's graph interface, as the program has set it.
struct GraphPart {
  using Name = cudnnBackendAttributeName_t;

  cudnnBackendDescriptorType_t kind{};
  std::map<Name, std::vector<double>> numbers;
  std::map<Name, std::shared_ptr<const GraphPart>> links;
  /// What a graph computes. Its engines and plans inherit this.
  const CallFacts* work = nullptr;
};

/// What a graph of these operations computes.
CallFacts graph_facts(const std::vector<std::shared_ptr<const GraphPart>>& operations);

}  // namespace tilesmith::trace
