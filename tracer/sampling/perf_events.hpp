#pragma once

#include <memory>
#include <vector>

#include "core/base/files.hpp"
#include "tracer/sampling/records.hpp"

namespace tilesmith::trace {

/// Has the kernel sample the programs that this thread starts from now on, and all that they start. It uses a
/// timer, so it needs no hardware counter, and it sends the programs no signal.
class PerfEvents {
 public:
  /// Throws an Error that says why this is not possible.
  PerfEvents();

  /// Whether there are records of threads that leave the CPU, which need more permission.
  bool sees_waits() const { return sees_kernel_; }

  /// Those that are new and no later than `time`, in order.
  std::vector<Record> records_until(std::uint64_t time);

 private:
  struct Cpu {
    FileDescriptor timer, switches;
    std::shared_ptr<void> ring;
  };

  bool open_events();
  bool map_rings();
  void drain(const Cpu& cpu);

  bool sees_kernel_ = true;
  std::size_t ring_bytes_ = 2 << 20;
  std::vector<Cpu> cpus_;
  std::vector<Record> pending_;
  std::string bytes_;
};

}  // namespace tilesmith::trace
