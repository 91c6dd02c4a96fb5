#pragma once

#include "core/config/problem.hpp"
#include "core/worker/remote_device.hpp"
#include "search/gpu/environment.hpp"

namespace tilesmith {

/// An open GPU with the processes that compile for it and measure on it.
class Rig {
 public:
  /// Throws an Error that says what is missing if there is no such GPU. Without a `pool` to share, it starts
  /// one.
  Rig(const Environment& environment, double timeout_s, std::shared_ptr<CompilePool> pool = nullptr);

  const DeviceInfo& info() const { return info_; }
  RemoteDevice& device() { return device_; }
  CompilePool& pool() { return *pool_; }

  /// Waits for the pool. Throws a CandidateFault if the program does not compile.
  Binary compile(const Program& program);

  /// Why the standard counters cannot be read; empty if they can. Tried once.
  const std::string& counter_obstacle();

  /// The problem, size and further files whose workload is on the device. The stages that share the rig keep
  /// it.
  using Loaded = std::tuple<std::string, std::int64_t, const LayerFiles*>;
  std::optional<Loaded> loaded;

 private:
  std::shared_ptr<CompilePool> pool_;
  RemoteDevice device_;
  DeviceInfo info_;
  std::optional<std::string> counter_obstacle_;
};

/// Throws an Error that says what is missing if there is none.
std::vector<DeviceInfo> list_gpus(Device& worker);

/// Throws a CandidateFault if there is none.
const Binary& binary_of(const Compiled& compiled);

}  // namespace tilesmith
