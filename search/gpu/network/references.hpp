#pragma once

#include <future>

#include "core/measure/network/workload.hpp"
#include "search/gpu/rig.hpp"
#include "search/store/store.hpp"

namespace tilesmith {

/// The reference kernels of a network's unfused steps.
class NetworkReferences {
 public:
  /// Starts to compile those in f32. The arguments must outlive it.
  NetworkReferences(const Problem& problem, Rig& rig);

  /// Fills in the `references`, `steps` and `tensor_kernels`. Every unfused step has a winner in `results`.
  void add_to(NetworkWorkload& workload, const std::vector<ProblemResult>& results, const Store& store) const;

 private:
  struct Wide {
    Plan plan;
    std::shared_future<Compiled> compiled;
  };

  std::map<std::string, Wide> describe_in_f32() const;

  const Problem& problem_;
  Rig& rig_;
  std::shared_future<Compiled> tensor_kernels_;
  std::shared_future<std::map<std::string, Wide>> wide_;  ///< By problem.
};

}  // namespace tilesmith
