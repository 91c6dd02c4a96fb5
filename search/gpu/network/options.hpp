#pragma once

#include <vector>

#include "core/config/network_problem.hpp"

namespace tilesmith {

/// What the race in place can choose from.
struct NetworkOptions {
  struct Kernel {
    double alone_us = 0;
    bool can_overlap = false;
  };

  std::vector<std::vector<Kernel>> layers;     ///< The finalists of each layer, with its winner first.
  std::vector<std::size_t> layer_of;           ///< For each step of the network.
  std::vector<std::size_t> fused;              ///< The fused steps that may be chosen.
  std::vector<std::size_t> prefetch_bytes{0};  ///< The values that a choice may have.
};

/// One way to run a network.
struct NetworkChoice {
  std::vector<std::size_t> kernels;  ///< For each layer.
  std::vector<bool> overlaps;        ///< For each step: it overlaps the one before it, if its kernel can.
  std::vector<std::size_t> fused;
  std::size_t prefetch_bytes = 0;  ///< The weights that one launch may prefetch.

  /// Unfused, with each layer's winner.
  static NetworkChoice first(const NetworkOptions& options) {
    return {std::vector<std::size_t>(options.layers.size()),
            std::vector<bool>(options.layer_of.size(), true)};
  }

  bool operator==(const NetworkChoice&) const = default;
};

/// What `plan_prefetches` must know of a step.
struct StepWeights {
  std::size_t bytes = 0;
  bool overlaps = false;
};

/// For each of these steps, how many steps' weights are prefetched before it. A prefetch comes only before a
/// step that overlaps, where it costs little. It takes up to `most_bytes`, or one step that has a little
/// more.
std::vector<std::size_t> plan_prefetches(const std::vector<StepWeights>& steps, std::size_t most_bytes);

/// Among the fused steps with these `gains`, those that replace different steps and gain most together.
std::vector<std::size_t> most_gainful(const NetworkProblem& network,
                                      const std::map<std::size_t, double>& gains);

}  // namespace tilesmith
