#pragma once

#include <functional>
#include <list>
#include <optional>
#include <vector>

#include "core/kernel/terms.hpp"
#include "core/runtime/owned.hpp"
#include "core/runtime/status.hpp"

namespace tilesmith::python {

/// Keeps launches that recur as CUDA graphs, which cost the host far less. It needs the context.
class Replays {
 public:
  using Launches = std::function<runtime::Status(runtime::Stream)>;

  /// Equal keys stand for equal `launches`. It enqueues them if the key has come often enough to be worth a
  /// graph, and otherwise gives nothing. It may throw a DriverFailure.
  std::optional<runtime::Status> launch(const std::vector<std::uint64_t>& key, const Launches& launches,
                                        runtime::Stream stream);

 private:
  struct Replay {
    std::vector<std::uint64_t> key;
    int sightings = 0;
    runtime::Owned<CUgraphExec_st*> graph;
  };

  static runtime::Status capture(const Launches& launches, Replay& replay);

  std::list<Replay> recent_;  ///< The latest first.
};

}  // namespace tilesmith::python
