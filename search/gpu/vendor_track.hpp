#pragma once

#include <functional>

#include "core/worker/remote_device.hpp"

namespace tilesmith {

/// What vendors' libraries have done to a worker.
class VendorWear {
 public:
  VendorWear() = default;
  /// The worker must be new.
  explicit VendorWear(Device& worker) : new_launch_us_(worker.launch_us()) {}

  /// Call it after each baseline. True if the worker has become slower, or has gathered many plans.
  bool calls_for_new_worker(Device& worker);

 private:
  double new_launch_us_ = 0;
  int problems_ = 0;
};

/// A worker for the races against vendors' libraries. It sets their algorithms up while the search goes on,
/// and it is cheap to replace, as it has no other workload and no counters. Any thread may call.
class VendorTrack {
 public:
  /// It starts when it is first needed.
  explicit VendorTrack(RemoteDevice& first) : first_(first) {}

  /// Calls `race` while it holds the GPU, with the workload loaded. False if it cannot get that far.
  bool host(const std::vector<VendorCall>& calls, const Workload& workload, const Binary& reference,
            const std::function<void(RemoteDevice&)>& race);

  /// Frees its memory, unless it is in use.
  void make_way();

 private:
  RemoteDevice& first_;
  std::mutex mutex_;
  std::unique_ptr<RemoteDevice> worker_;
  VendorWear wear_;
};

}  // namespace tilesmith
