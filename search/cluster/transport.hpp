#pragma once

#include <optional>
#include <string>

namespace tilesmith {

/// Where a rank runs.
struct Seat {
  int rank = 0, size = 1;
  int rank_on_node = 0;
  int ranks_on_cores = 1;  ///< Those that may run on any of its cores, itself included.
};

/// Bytes between ranks, in the order in which each sent them. No call waits, since MPI would spin meanwhile.
/// Only the thread that opened it may use it.
class Transport {
 public:
  struct Packet {
    int from = 0;
    std::string bytes;
  };

  /// Waits for all ranks, which must have received all that was sent to them.
  virtual ~Transport() = default;

  virtual const Seat& seat() const = 0;
  virtual void send(int to, std::string bytes) = 0;
  virtual std::optional<Packet> poll() = 0;
};

}  // namespace tilesmith

/// The entry point of mpi.so, the only part that links MPI. The caller owns the result.
extern "C" [[gnu::visibility("default")]] tilesmith::Transport* tilesmith_open_mpi();
