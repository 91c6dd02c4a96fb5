#pragma once

#include "core/measure/runnable.hpp"

namespace tilesmith {

/// A workload on the GPU: the buffer sets that runs rotate through, and what a right run must leave in them.
class Fixture {
 public:
  /// Runs the reference. Throws an Error if that gives nothing to compare with.
  Fixture(const Inspector& inspector, Workload workload, const Binary& reference);

  const Workload& workload() const { return workload_; }
  std::size_t sets() const { return sets_; }
  BufferSet buffers(std::size_t set) const;

  /// True if a run changes its own input, so that a set serves only one run between restores.
  bool runs_in_place() const;
  void restore(std::size_t set) const;

  /// What L2 holds when runs rotate through this many sets.
  std::string cache_state(std::size_t sets_used) const;

  /// Runs on each kind of inputs and throws a CandidateFault unless all is right. Gives the last run's time.
  double verify(Runnable& runnable) const;

  /// The same, but first on the packed weights as earlier runs left them.
  void verify_as_left(Runnable& runnable) const;

  /// The same with all buffers but the weights at addresses that have this alignment and no more.
  void verify_aligned_to(Runnable& runnable, std::int64_t alignment);

  /// Throws a CandidateFault if anything was written outside the problem's buffers or the runnable's own.
  void check_guards(const Runnable& runnable) const;

 private:
  /// For one buffer and one kind of inputs.
  struct Truth {
    DeviceMemory input;
    std::optional<GuardedBuffer> expected;
    double rms = 0;
  };
  struct Check {
    Inputs inputs;
    std::vector<Truth> truths;  ///< In the order of the buffers.
  };

  Check make_check(Inputs inputs, const Binary& reference) const;
  void fill_input(const Buffer& buffer, CUdeviceptr address, Inputs inputs) const;
  double checked_rms(const GuardedBuffer& expected) const;
  void reset(const Check& check, std::size_t set) const;
  double run_and_compare(Runnable& runnable, const Check& check) const;
  void compare(const Check& check, std::size_t place, bool vendor) const;

  const Inspector& inspector_;
  const Context& context_;
  Workload workload_;
  double set_bytes_ = 0;
  std::size_t sets_ = 1;
  std::vector<GuardedBuffer> buffers_;
  std::vector<Check> checks_;  ///< The random inputs come last, and so stay in place for timing.
};

}  // namespace tilesmith
