#pragma once

#include <filesystem>
#include <memory>

#include "core/base/mpi_launch.hpp"
#include "search/cluster/messages.hpp"
#include "search/cluster/transport.hpp"

namespace tilesmith {

/// The ranks of an MPI job. Rank 0 gives orders, and the others report to it. For one thread at a time, once
/// a process.
class Cluster {
 public:
  /// Loads MPI from the installation or build tree at `prefix`, and waits for the other ranks.
  Cluster(const MpiLaunch& launch, const std::filesystem::path& prefix);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  /// Rank 0 dismisses the others, and they wait for that. So all end together, whichever of them failed.
  ~Cluster();

  const Seat& seat() const { return transport_->seat(); }
  bool leads() const { return seat().rank == 0; }

  void send(int rank, const Order& order);
  std::optional<Report> poll_report();

  void send(const Report& report);
  std::optional<Order> poll_order();

 private:
  std::unique_ptr<Transport> transport_;
  bool dismissed_ = false;
};

}  // namespace tilesmith
