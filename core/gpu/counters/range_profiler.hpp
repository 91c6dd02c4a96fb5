#pragma once

#include <functional>

#include "core/gpu/context.hpp"
#include "core/gpu/counters/counter_set.hpp"

namespace tilesmith {

/// Reads hardware counters with CUPTI's range profiler. Each kernel is one range. A launch made this way is
/// never timed.
class RangeProfiler {
 public:
  explicit RangeProfiler(const Context& context);

  const std::string& chip() const { return chip_; }

  /// `enqueue` must launch exactly `launches` kernels. It is called once for each pass that the counters
  /// need, because CUPTI's own replay saves and restores all memory for each kernel. Counters that the chip
  /// lacks are left out.
  std::vector<LaunchCounters> collect(const std::vector<std::string>& counters, std::size_t launches,
                                      const std::function<void()>& enqueue);

 private:
  struct Schedule {
    CounterSet set;
    std::vector<std::uint8_t> config;
  };
  const Schedule& schedule_for(const std::vector<std::string>& counters);

  const Context& context_;
  CUcontext cuda_context_ = nullptr;
  std::string chip_;
  std::vector<std::uint8_t> availability_;
  std::map<std::vector<std::string>, Schedule> schedules_;
};

}  // namespace tilesmith
