#include "search/gpu/vendor_scouts.hpp"

#include <algorithm>

#include "core/base/at_scope_end.hpp"
#include "core/base/lists.hpp"
#include "search/gpu/vendor_choice.hpp"

namespace tilesmith {
namespace {

void prepare_algorithms(Device& device, VendorCall call) {
  const VendorOptions offer = device.vendor_options(call);
  for (std::size_t stage = 0; stage < offer.stages.size(); ++stage) {
    call.choices.assign(offer.stages.size(), 0);
    for (std::uint32_t& choice = call.choices[stage]; choice < offer.stages[stage]; ++choice) try {
        if (!contains(offer.unlikely, call.choices.front())) device.prepare_vendor(call);
      } catch (const CandidateFault&) {  // NOLINT(bugprone-empty-catch): it fails again when it is tried
      }
  }
}

}  // namespace

VendorScouts::VendorScouts(RemoteDevice& first, const DeviceInfo& gpu, std::size_t cores)
    : first_(first), most_bytes_(static_cast<double>(gpu.memory_bytes) / 32) {
  constexpr std::size_t kMost = 4, kMemoryForEach = std::size_t{12} << 30;
  idle_.resize(std::clamp<std::size_t>(std::min(cores / 3, gpu.memory_bytes / kMemoryForEach), 1, kMost));
}

VendorScouts::Scout VendorScouts::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return !idle_.empty(); });
  Scout scout = std::move(idle_.back());
  idle_.pop_back();
  return scout;
}

void VendorScouts::give_back(Scout scout) {
  if (++scout.problems == kMostVendorProblems) scout.device.reset();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(scout));
  returned_.notify_one();
}

bool VendorScouts::make_way_for(const Workload& workload) {
  if (workload.device_bytes() <= most_bytes_) return false;
  const std::lock_guard lock(mutex_);
  for (Scout& scout : idle_) scout.device.reset();
  return true;
}

std::optional<VendorCall> VendorScouts::choose(const VendorCall& call, const Workload& workload,
                                               const Binary& reference) {
  if (make_way_for(workload)) return std::nullopt;
  Scout scout = take();
  const AtScopeEnd done([&] { give_back(std::move(scout)); });
  try {
    if (!scout.device) scout = {first_.second_worker()};
    RemoteDevice& device = *scout.device;
    auto held = device.hold(Activity::baselines);
    device.load(workload, reference);
    held = {};
    prepare_algorithms(device, call);
    held = device.hold(Activity::baselines);
    VendorCall best = choose_vendor_algorithms(device, call);
    device.return_to(nullptr);
    return best;
  } catch (const CandidateFault& fault) {
    if (scout.device) scout.device->return_to(nullptr);
    if (is_out_of_memory(fault.what())) scout.device.reset();
  } catch (const Error&) {
    scout.device.reset();
  }
  return std::nullopt;
}

}  // namespace tilesmith
