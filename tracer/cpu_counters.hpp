#pragma once

#include <vector>

#include "tracer/writer.hpp"

namespace tilesmith::trace {

/// Counts, with `perf_event_open`, what the programs that this thread starts from now on do in user space.
class CpuCounters {
 public:
  CpuCounters();

  /// Once those programs have ended.
  void write(Writer& writer) const;

 private:
  struct Counter {
    const char* name;
    FileDescriptor file;
    std::string obstacle;
  };
  std::vector<Counter> counters_;
};

}  // namespace tilesmith::trace
