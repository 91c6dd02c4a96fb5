#pragma once

#include "core/gpu/event_timer.hpp"
#include "core/measure/network/expected_outputs.hpp"
#include "core/measure/verify/guarded_buffer.hpp"
#include "core/runtime/network.hpp"

namespace tilesmith {

/// A network's steps as the runtime has loaded them, with its inputs and the check of its outputs.
class NetworkFixture {
 public:
  NetworkFixture(const Inspector& inspector, const NetworkWorkload& workload);

  /// Throws a CandidateFault unless the outputs are within their limits, nothing else was written, and
  /// replays with overlap give the bits of a run without.
  NetworkVerdict verify(const NetworkEntry& entry) const;

  /// One schedule in a graph.
  class Lane {
   public:
    Lane(NetworkFixture& fixture, const NetworkEntry& entry);

    /// The time of one run, with the cache as the same schedule has left it.
    double lap_us() const;

   private:
    const Context& context_;
    std::shared_ptr<const DeviceMemory> workspace_;
    std::int64_t runs_;
    EventTimer timer_;
    GraphExec graph_;
  };

 private:
  using Schedule = tilesmith_export::NetworkInfo::Schedule;

  const Context& context() const { return inspector_.context(); }
  void add_ports(const NetworkWorkload& workload);
  void enqueue(const Schedule& schedule, std::size_t first, std::size_t last, CUdeviceptr workspace) const;
  void set_inputs(std::int64_t draw) const;
  void poison(const GuardedBuffer& workspace) const;
  NetworkVerdict judge(const ExpectedOutputs::Errors& errors, const Schedule& schedule,
                       const GuardedBuffer& workspace) const;
  void check_replays(Schedule schedule, const GraphExec& graph, const GuardedBuffer& workspace) const;

  const Inspector& inspector_;
  NetworkWorkload workload_;
  tilesmith_export::Size size_;
  tilesmith_export::NetworkInfo info_;
  tilesmith_export::Network network_;
  std::vector<DrawnTensor> inputs_, weights_;
  std::vector<GuardedBuffer> ports_;
  std::vector<std::uint64_t> addresses_;  ///< Of the ports.
  std::optional<ExpectedOutputs> expected_;
  /// All lanes are timed on the same memory, unless a later one needs more.
  std::shared_ptr<const DeviceMemory> workspace_;
  std::size_t workspace_bytes_ = 0;
};

}  // namespace tilesmith
