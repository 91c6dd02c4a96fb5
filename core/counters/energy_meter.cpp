#include "core/counters/energy_meter.hpp"

#include <fmt/format.h>

#include <atomic>
#include <future>
#include <thread>

#include "core/support/stopwatch.hpp"
#include "core/support/system_library.hpp"

namespace tilesmith {

// The functions are declared here, as some toolkits come without nvml.h. Each gives 0 for success.
EnergyMeter::EnergyMeter(const std::string& pci_bus_id) {
  const SystemLibrary nvml("libnvidia-ml.so.1", "it comes with the NVIDIA driver");
  const auto find_device = nvml.function<int (*)(const char*, void**)>("nvmlDeviceGetHandleByPciBusId_v2");
  if (nvml.function<int (*)()>("nvmlInit_v2")() != 0 || find_device(pci_bus_id.c_str(), &device_) != 0) {
    throw Error("NVML does not find this GPU; check that nvidia-smi works");
  }
  read_ = nvml.function<decltype(read_)>("nvmlDeviceGetTotalEnergyConsumption");
  millijoules();
}

unsigned long long EnergyMeter::millijoules() const {
  unsigned long long total = 0;
  if (const int code = read_(device_, &total); code != 0) {
    throw Error(fmt::format("this GPU gives no energy readings (NVML error {})", code));
  }
  return total;
}

double EnergyMeter::joules_per_call(const std::function<void()>& work) const {
  constexpr double kWindowS = 1, kSilenceS = 3;
  std::atomic<std::uint64_t> calls = 0;
  const auto next_step = [&] {
    const Stopwatch waited;
    for (const unsigned long long before = millijoules(); waited.seconds() < kSilenceS;) {
      if (const unsigned long long now = millijoules(); now != before) return std::pair(now, calls.load());
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    throw Error("the GPU's energy counter does not move");
  };
  // A reading takes milliseconds, so it is made on another thread while this one keeps the GPU busy.
  std::future<double> joules = std::async(std::launch::async, [&] {
    next_step();  // The step after this one is the first that belongs wholly to `work`.
    const auto [start, calls_before] = next_step();
    std::this_thread::sleep_for(std::chrono::duration<double>(kWindowS));
    const auto [stop, calls_after] = next_step();
    if (calls_after == calls_before) throw Error("a run takes too long for the energy window");
    return 1e-3 * static_cast<double>(stop - start) / static_cast<double>(calls_after - calls_before);
  });
  while (joules.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    work();
    ++calls;
  }
  return joules.get();
}

}  // namespace tilesmith
