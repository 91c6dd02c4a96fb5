#include "search/gpu/vendor_track.hpp"

#include "search/gpu/vendor_choice.hpp"

namespace tilesmith {

// Some of cuDNN's algorithms leave their context in a state that adds 0.2 us to every later launch.
bool VendorWear::calls_for_new_worker(Device& worker) {
  constexpr double kSlowed = 1.15;
  if (++problems_ < kMostVendorProblems && worker.launch_us() <= kSlowed * new_launch_us_) return false;
  problems_ = 0;
  return true;
}

bool VendorTrack::host(const std::vector<VendorCall>& calls, const Workload& workload,
                       const Binary& reference, const std::function<void(RemoteDevice&)>& race) {
  const std::lock_guard lock(mutex_);
  std::unique_lock<DeviceTurns> held;                         // Also while a worn worker ends.
  std::unique_ptr<RemoteDevice> worker = std::move(worker_);  // It is kept only if all goes well.
  try {
    if (!worker) {
      worker = first_.second_worker();
      const auto opening = worker->hold(Activity::baselines);
      wear_ = VendorWear(*worker);
    }
    for (const VendorCall& call : calls) worker->prepare_vendor(call);
    held = first_.hold(Activity::races);
    worker->load(workload, reference);
  } catch (const Error&) {
    return false;
  }
  race(*worker);
  worker->return_to(nullptr);
  if (!wear_.calls_for_new_worker(*worker)) worker_ = std::move(worker);
  return true;
}

void VendorTrack::make_way() {
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) worker_.reset();
}

}  // namespace tilesmith
