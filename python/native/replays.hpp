#pragma once

#include <list>
#include <span>

#include "core/kernel/terms.hpp"
#include "core/runtime/network.hpp"

namespace tilesmith::python {

/// Launches a network as one CUDA graph when a call repeats a recent one. PyTorch's allocator soon hands out
/// the same addresses again, and a graph costs the host far less than its launches. It needs the context.
class Replays {
 public:
  /// `call` holds the batch, the workspace, and then the ports. It may throw a DriverFailure.
  runtime::Status launch(const runtime::Network& network, std::span<const std::uint64_t> call,
                         runtime::Stream stream);

 private:
  struct Replay {
    std::vector<std::uint64_t> call;
    runtime::Owned<CUgraphExec_st*> graph;  ///< Made when the call comes a second time.
  };

  runtime::Status capture(const runtime::Network& network, Replay& replay);

  runtime::Owned<runtime::Stream> capturing_;  ///< The default stream cannot be captured.
  std::list<Replay> recent_;                   ///< The latest first.
};

/// Launches each of the network's kernels, for a `call` as above.
inline runtime::Status launch_each(const runtime::Network& network, std::span<const std::uint64_t> call,
                                   runtime::Stream stream) {
  return network.enqueue(static_cast<std::int64_t>(call[0]), &call[2], call[1], stream);
}

}  // namespace tilesmith::python
