#pragma once

#include "search/gpu/layer_bundle.hpp"
#include "search/store/store.hpp"

namespace tilesmith::exports {

/// The problems of a run that get functions, and under which names.
struct Choice {
  /// The problems that share one set of functions.
  struct Group {
    std::string name;
    std::vector<TunedProblem> problems;
  };

  std::vector<Group> layers, networks, pipelines;
  std::vector<std::string> notes;
};

/// `results` are the store's current ones. See `gather_bundle` for `only`.
Choice choose_problems(const Store& store, const std::vector<ProblemResult>& results,
                       const std::vector<std::string>& only);

}  // namespace tilesmith::exports
