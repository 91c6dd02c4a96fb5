#pragma once

#include "core/config/problem.hpp"
#include "core/worker/remote_device.hpp"
#include "search/gpu/environment.hpp"
#include "search/gpu/vendor_scouts.hpp"
#include "search/gpu/vendor_track.hpp"

namespace tilesmith {

/// An open GPU with the processes that compile for it and measure on it.
class Rig {
 public:
  /// Throws an Error that says what is missing if there is no such GPU. Without a `pool` to share, it starts
  /// one.
  Rig(const Environment& environment, double timeout_s, std::shared_ptr<CompilePool> pool = nullptr);

  const DeviceInfo& info() const { return info_; }
  RemoteDevice& device() { return device_; }
  const RemoteDevice& device() const { return device_; }
  VendorScouts& scouts() { return *scouts_; }
  VendorTrack& track() { return track_; }
  CompilePool& pool() const { return *pool_; }

  /// Waits for the pool. Throws a CandidateFault if the program does not compile.
  Binary compile(const Program& program);

  /// Why the standard counters cannot be read; empty if they can. Tried once.
  std::string counter_obstacle();

  /// Replaces the worker if a vendor's library has slowed its launches, or has gathered many plans. Call it
  /// after running a baseline.
  void recover_from_vendor();

 private:
  std::shared_ptr<CompilePool> pool_;
  RemoteDevice device_;
  DeviceInfo info_;
  std::optional<VendorScouts> scouts_;
  VendorTrack track_{device_};
  std::optional<std::string> counter_obstacle_;
  VendorWear wear_;
};

/// Throws an Error that says what is missing if there is none.
std::vector<DeviceInfo> list_gpus(Device& worker);

/// Throws a CandidateFault if there is none.
const Binary& binary_of(const Compiled& compiled);

}  // namespace tilesmith
