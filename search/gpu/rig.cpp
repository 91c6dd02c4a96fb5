#include "search/gpu/rig.hpp"

#include <fmt/format.h>

#include "core/compile/toolkit.hpp"

namespace tilesmith {

std::vector<DeviceInfo> list_gpus(Device& worker) {
  try {
    std::vector<DeviceInfo> devices = worker.list();
    if (devices.empty()) throw Error("the driver lists none");
    return devices;
  } catch (const Error& error) {
    throw Error(
        fmt::format("no GPU: {}. Without one you can `check` a config, or tune with --replay", error.what()));
  }
}

Rig::Rig(const Environment& environment, double timeout_s, std::shared_ptr<CompilePool> pool)
    : pool_(pool ? std::move(pool) : std::make_shared<CompilePool>(environment.compile_options(timeout_s))),
      device_(environment.worker, timeout_s) {
  const std::vector<DeviceInfo> devices = list_gpus(device_);
  if (environment.device >= static_cast<int>(devices.size())) {
    throw InputError(fmt::format("--device {}: there are only {} GPUs, counted from 0", environment.device,
                                 devices.size()));
  }
  info_ = devices[environment.device];
  // A driver loads the cubins of any toolkit of its major version, but not those of a later one.
  if (const int driver = info_.driver_version / 1000, needed = toolkit().version / 1000; driver < needed) {
    throw Error(
        fmt::format("the NVIDIA driver is for CUDA {}, and cannot load what {} compiles; update it, or build "
                    "tilesmith with a CUDA {} toolkit",
                    driver, toolkit().compiler, driver));
  }
  // Results get published, so they name the model and not the card.
  if (const auto uuid = std::exchange(info_.uuid, std::nullopt))
    device_.guard_with({environment.lock_dir, *uuid});
  device_.open(environment.device, compile(inspector_program(info_.target)));
  wear_ = VendorWear(device_);
  scouts_.emplace(device_, info_, pool_->size());
}

Binary Rig::compile(const Program& program) {
  return binary_of(pool_->submit_first(program).get());
}

std::string Rig::counter_obstacle() {
  const auto held = device_.hold();
  if (!counter_obstacle_) {
    const auto for_counters = device_.hold(Activity::counters);
    counter_obstacle_ = device_.obstacle(counter_metric_names());
  }
  return *counter_obstacle_;
}

void Rig::recover_from_vendor() {
  const auto held = device_.hold();
  if (wear_.calls_for_new_worker(device_)) device_.replace_worker();
}

const Binary& binary_of(const Compiled& compiled) {
  if (compiled.binary) return *compiled.binary;
  throw CandidateFault(compiled.timed_out ? Status::timed_out : Status::compile_failed, compiled.errors);
}

}  // namespace tilesmith
