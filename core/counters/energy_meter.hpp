#pragma once

#include <functional>
#include <string>

namespace tilesmith {

/// NVML's energy counter for one GPU. It covers the whole board, idle power included.
class EnergyMeter {
 public:
  /// Throws an Error if there is no such counter.
  explicit EnergyMeter(const std::string& pci_bus_id);

  /// Repeats `work` for a second or more. The counter steps only ten times a second, so the window starts and
  /// ends at a step.
  double joules_per_call(const std::function<void()>& work) const;

 private:
  unsigned long long millijoules() const;

  void* device_ = nullptr;
  int (*read_)(void*, unsigned long long*) = nullptr;
};

}  // namespace tilesmith
