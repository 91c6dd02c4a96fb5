#pragma once

#include <condition_variable>
#include <optional>

#include "core/worker/remote_device.hpp"

namespace tilesmith {

/// A few more workers on a GPU, which find the vendors' best algorithms while the search goes on. cuDNN takes
/// seconds to compile some of its own, and no other thread of its process can use the GPU meanwhile. Any
/// thread may call.
class VendorScouts {
 public:
  /// They start when they are first needed.
  VendorScouts(RemoteDevice& first, const DeviceInfo& gpu, std::size_t cores);

  /// As `choose_vendor_algorithms`. Nothing if that fails, as it does where the GPU has no room for a second
  /// worker with this workload, or allows none.
  std::optional<VendorCall> choose(const VendorCall& call, const Workload& workload, const Binary& reference);

  /// If `choose` would refuse this workload for its size, this frees the memory that idle scouts hold.
  bool make_way_for(const Workload& workload);

 private:
  struct Scout {
    std::unique_ptr<RemoteDevice> device;
    int problems = 0;
  };

  Scout take();
  void give_back(Scout scout);

  RemoteDevice& first_;
  double most_bytes_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::vector<Scout> idle_;
};

}  // namespace tilesmith
