#pragma once

#include "core/runtime/network.hpp"
#include "search/gpu/layer_bundle.hpp"
#include "search/store/store.hpp"

// From the results of a network and its layers to the bundle that the runtime loads.

namespace tilesmith {

/// Where a kernel of a network comes from.
struct NetworkKernel {
  std::shared_ptr<const TunedProblem> problem;
  Placing placing;
  bool is_portable = false, is_fallback = false;

  const Description& family() const { return problem->family_of(placing); }
};

struct NetworkBundle {
  runtime::NetworkInfo info;                        ///< Its kernels have cubins, and no PTX.
  std::vector<std::string> layer_names;             ///< For each of `info.layers`. Names may repeat.
  std::vector<std::vector<NetworkKernel>> kernels;  ///< Likewise, for each of that layer's kernels.

  /// Some kernel is not deterministic.
  bool bits_vary() const;
};

/// `batches` are the results, each with a winner, of one network. `results` are the store's current ones.
NetworkBundle network_bundle(std::vector<ProblemResult> batches, const std::vector<ProblemResult>& results,
                             const Store& store, bool serves_other_gpus = false);

// The parts of that, which the tuner puts together in other ways.

/// Its ports and its weights, without any step.
runtime::NetworkInfo outline_network(const NetworkProblem& network);

/// Adds `step`, as a use of the layer at this place in `info`.
void add_step(runtime::NetworkInfo& info, std::size_t layer, const NetworkStep& step);

/// Runs the network's steps at the places `order`. `entries` say how, for each.
runtime::NetworkInfo::Schedule make_schedule(const NetworkProblem& network,
                                             const std::vector<std::size_t>& order,
                                             std::vector<runtime::NetworkInfo::Schedule::Entry> entries);

}  // namespace tilesmith
