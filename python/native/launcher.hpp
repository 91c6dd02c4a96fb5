#pragma once

#include <span>

#include "core/runtime/network.hpp"
#include "python/native/replays.hpp"

namespace tilesmith::python {

/// Launches a network with few calls of the driver. PyTorch's allocator soon hands out the same addresses
/// again, and a call is then one CUDA graph. If its inputs or outputs are new, the steps between those that
/// touch them are still graphs. It needs the context, and may throw a DriverFailure.
class Launcher {
 public:
  /// The batch, the workspace, and then the ports.
  using Call = std::span<const std::uint64_t>;
  /// What follows the network, if anything. It must be the same for equal calls.
  using Coda = std::function<void(runtime::Stream)>;

  /// Both must outlive it.
  Launcher(const runtime::NetworkInfo& info, const runtime::Network& network);

  runtime::Status launch(Call call, const Coda& coda, runtime::Stream stream);
  /// With no graph of its own.
  runtime::Status launch_each(Call call, runtime::Stream stream) const;

 private:
  /// Entries of the schedule that depend on the batch and the workspace alone.
  struct Stretch {
    std::size_t first, last;
    Replays replays;
  };

  runtime::Status launch_by_stretches(Call call, runtime::Stream stream);

  const runtime::NetworkInfo* info_;
  const runtime::Network* network_;
  Replays whole_calls_;
  std::list<Stretch> stretches_;
};

}  // namespace tilesmith::python
