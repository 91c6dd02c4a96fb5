// A worker whose device does what a candidate's scalar arguments tell it to: `time` is its time in
// microseconds, `efficiency` its load efficiency (negative for none), `pause` the milliseconds that verifying
// takes, and `fault` one of Fault. It compiles for real.
// TILESMITH_TEST_DEVICES gives it several devices, with locks: their names, separated by commas. The file
// TILESMITH_TEST_SPANS gets "+DEVICE" before each pause, "-DEVICE" after it, and "~DEVICE" for a race's lap.
// The file TILESMITH_TEST_LAPS gets the entrant of each such lap. With an input file named "fatal.npy", every
// kernel is wrong.
#include <cxxabi.h>
#include <dlfcn.h>

#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>
#include <utility>

#include "core/measure/network/workload.hpp"
#include "core/measure/pipeline/chain.hpp"
#include "core/runtime/archive.hpp"
#include "core/worker/server.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/fault.hpp"

namespace tilesmith::test {
namespace {

float scalar(const Plan& plan, const std::string& name, float fallback) {
  for (const LaunchArgument& arg : plan.launches.front().args) {
    if (arg.name == name && arg.bits && arg.type == DataType::f32)
      return std::bit_cast<float>(static_cast<std::uint32_t>(*arg.bits));
  }
  return fallback;
}

void log_event(const std::string& event, const char* variable = "TILESMITH_TEST_LOG") {
  if (const char* file = std::getenv(variable)) std::ofstream(file, std::ios::app) << event << '\n';
}

class TestDevice final : public Device {
 public:
  std::vector<DeviceInfo> list() override {
    DeviceInfo info = typical_device();
    info.name = "Test device";
    info.memory_bytes = std::int64_t{8} << 30;
    if (const char* sms = std::getenv("TILESMITH_TEST_SMS")) info.sms = std::stoi(sms);
    info.clock_hz = 1e9;
    info.bytes_per_second = 1e12;
    info.driver_version = std::getenv("TILESMITH_TEST_OLD_DRIVER") != nullptr ? 11080 : 99000;
    const char* names = std::getenv("TILESMITH_TEST_DEVICES");
    if (names == nullptr) return {info};
    std::vector<DeviceInfo> devices;
    for (std::istringstream list(names); std::getline(list, info.name, ',');) {
      info.uuid = "test-" + std::to_string(devices.size());
      devices.push_back(info);
    }
    return devices;
  }

  void open(int ordinal, const Binary& /*inspector*/) override {
    opened_ = true;
    ordinal_ = ordinal;
  }

  std::string obstacle(const std::vector<std::string>& /*metrics*/) override {
    return std::getenv("TILESMITH_TEST_NO_COUNTERS") != nullptr ? "counters are denied" : "";
  }

  void load(const Workload& workload, const Binary& /*reference*/) override {
    clear();
    workload_ = workload;
    loaded_ = opened_;
    log_event("load", "TILESMITH_TEST_LOADS");
  }

  bool switch_workload(std::uint64_t current, std::uint64_t wanted,
                       const std::set<std::uint64_t>& kept) override {
    clear();
    if (loaded_) set_aside_[current] = workload_;
    std::erase_if(set_aside_, [&](const auto& entry) { return !kept.contains(entry.first); });
    loaded_ = set_aside_.contains(wanted);
    if (loaded_) workload_ = set_aside_.extract(wanted).mapped();
    return loaded_;
  }

  bool reaches_end_of(const std::string& /*buffer*/) override { return true; }

  std::string vendor_version(const VendorCall& /*call*/) override { return "0"; }
  VendorOptions vendor_options(const VendorCall& /*call*/) override { return {{3, 2}}; }

  void prepare_vendor(const VendorCall& /*call*/) override {}

  // The second stage works only with algorithm 1, and the first is fastest with algorithm 2. Each use of its
  // algorithm 0, or of TILESMITH_TEST_SLOWING_ALGORITHM, slows all later launches of the worker.
  Entrant enter_vendor(const VendorCall& call) override {
    if (call.choices[1] == 0) fail(Status::launch_failed);
    const char* slowing = std::getenv("TILESMITH_TEST_SLOWING_ALGORITHM");
    if (std::to_string(call.choices[0]) == (slowing != nullptr ? slowing : "0")) delay_us_ += 7;
    const double gain_us = std::getenv("TILESMITH_TEST_CLOSE_ALGORITHMS") != nullptr ? 3 : 100;
    lanes_.push_back({.time_us = 500 - gain_us * call.choices[0]});
    return {lanes_.size() - 1, 1, "algorithm " + std::to_string(call.choices[0])};
  }

  Entrant enter(const Plan& plan, const Binary& binary) override {
    if (!loaded_) throw Error("the host did not restore the workload");
    const Buffer& expected = workload_.buffers.back();
    if (const Buffer* output = plan.find_buffer(expected.name);
        output && output->combined().count() != expected.count())
      throw Error("the workload is that of another problem or size");
    const Lane lane{scalar(plan, "time", 100), scalar(plan, "efficiency", 1),
                    static_cast<Fault>(scalar(plan, "fault", 0)),
                    binary.kernels.at(plan.launches.front().entry).symbol};
    const auto thirds = std::ranges::count(lanes_, Fault::takes_a_third_of_memory, &Lane::fault);
    if (std::exchange(is_full_, is_full_ || lane.fault == Fault::keeps_memory) || thirds == 3 ||
        lane.fault == Fault::takes_all_memory)
      fail(Status::launch_failed, "CUDA_ERROR_OUT_OF_MEMORY");
    log_span('+');
    std::this_thread::sleep_for(std::chrono::duration<float, std::milli>(scalar(plan, "pause", 0)));
    log_span('-');
    const auto is_fatal = [](const auto& input) { return input.second.path.ends_with("/fatal.npy"); };
    if (lane.fault == Fault::wrong || std::ranges::any_of(workload_.inputs, is_fatal) ||
        (lane.fault == Fault::wrong_at_size_one && plan.buffers.back().count() == 1) ||
        (lane.fault == Fault::wrong_above_1000 && plan.buffers.back().count() > 1000)) {
      loaded_ = false;
      set_aside_.clear();
      fail(Status::wrong);
    }
    for (auto& [number, other] : set_aside_) {
      if (lane.fault == Fault::strays_far) other.inputs["damaged"].path = "/fatal.npy";
    }
    if (lane.fault == Fault::refused) fail(Status::launch_failed);
    if (lane.fault == Fault::sticky) {
      opened_ = loaded_ = false;
      fail(Status::crashed);
    }
    if (lane.fault == Fault::dies) std::_Exit(3);
    if (lane.fault == Fault::hangs) {
      log_event("hang");
      std::this_thread::sleep_for(std::chrono::seconds(60));
    }
    lanes_.push_back(lane);
    return {lanes_.size() - 1, 1, ""};
  }

  void load_pipeline(const PipelineWorkload& workload) override {
    clear();
    items_ = static_cast<double>(workload.items);
    // The runtime picks the kernels, on the fake driver.
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    void* library = ::dlopen((folder / "fake_driver/libcuda.so.1").c_str(), RTLD_NOW);
    driver_ = reinterpret_cast<FakeDriver* (*)()>(::dlsym(library, "fake_driver"))();
    driver_->shared_bytes = 227 << 10;
    std::vector<std::vector<const void*>> resident;
    for (const Link& link : workload.links)
      resident.emplace_back(link.resident.size(), std::bit_cast<const void*>(std::uint64_t{0x100}));
    layers_.emplace(workload, resident, nullptr);
  }

  /// Logs "GRID by KERNEL" for each launch of a whole chunk, and of the rest.
  void log_launches(std::int64_t chunk) {
    if (std::getenv("TILESMITH_TEST_LOG") == nullptr) return;
    for (const std::int64_t size : {chunk, static_cast<std::int64_t>(items_) % chunk})
      layers_->chain().enqueue(size, 1UL << 40, 2UL << 40, 3UL << 40, nullptr);
    for (const FakeDriver::Launch& launch : std::exchange(driver_->launches, {})) {
      const std::unique_ptr<char, void (*)(void*)> name(
          abi::__cxa_demangle(launch.symbol.c_str(), nullptr, nullptr, nullptr), std::free);
      const std::string text = name ? name.get() : launch.symbol;
      log_event(std::to_string(launch.grid) + " by " + text.substr(text.starts_with("void ") ? 5 : 0));
    }
  }

  // An item takes 1 us to copy, or 4 if it is pageable and no threads help, and 0.5 to compute. A chunk adds
  // 10 us, or 5 in a graph. A chunk of 13 items is wrong.
  Entrant enter_pipeline(const PipelineEntry& entry) override {
    if (entry.chunk == 13) fail(Status::wrong);
    if (entry.part != PipelinePart::copies) {
      layers_->require_chunk(entry.chunk);
      log_launches(entry.chunk);
    }
    const auto chunk = static_cast<double>(entry.chunk);
    const double copy_us = items_ * (entry.pinned || entry.threads > 0 ? 1 + 0.01 * entry.threads : 4);
    const double whole_us = copy_us + 0.5 * (entry.buffers > 1 ? chunk : items_) +
                            items_ / chunk * (entry.graph ? 5 : 10) + entry.buffers;
    lanes_.push_back({.time_us = entry.part == PipelinePart::copies   ? items_
                                 : entry.part == PipelinePart::layers ? 0.5 * items_
                                                                      : whole_us});
    return {lanes_.size() - 1};
  }

  // Any schedule passes, and a step takes 10 us. tests/host_gpu runs networks for real.
  void load_network(const NetworkWorkload& /*workload*/) override { clear(); }
  NetworkVerdict verify_network(const NetworkEntry& /*entry*/) override { return {}; }
  Entrant enter_network(const NetworkEntry& entry) override {
    const auto schedule = runtime::decode<runtime::NetworkInfo::Schedule>(
        std::string(entry.schedule.begin(), entry.schedule.end()));
    lanes_.push_back(
        {.time_us = 10 * static_cast<double>(entry.timed_steps.value_or(schedule.entries.size()))});
    return {lanes_.size() - 1};
  }

  Lap lap(std::size_t id) override {
    Lane& lane = lanes_.at(id);
    ++lane.laps;
    const bool racing = lanes_.size() > 1;
    if (racing) log_span('~');
    if (racing) log_event(std::to_string(id), "TILESMITH_TEST_LAPS");
    if (lane.fault == Fault::dies_in_the_race && racing) std::_Exit(3);
    return {lane.fault == Fault::lucky && racing ? 10 * lane.time_us : lane.time_us + delay_us_,
            name_of(workload_.cache)};
  }

  Lap glance(std::size_t id) override { return {lanes_.at(id).time_us, "warm"}; }
  double launch_us() override { return 1 + delay_us_; }

  void recheck(std::size_t id) override {
    if (lanes_.at(id).fault == Fault::wrong_when_repeated && lanes_[id].laps > 0) fail(Status::wrong);
  }

  void check_alignment(std::size_t id, std::int64_t alignment) override {
    if (lanes_.at(id).fault == Fault::needs_32_bytes && alignment < 32) fail(Status::wrong);
  }

  void check_waits(std::size_t /*id*/) override {}
  void learn(const InputSet& /*inputs*/) override {}
  void check_on(std::size_t /*id*/, const InputSet& /*inputs*/) override {}

  std::vector<Metrics> profile(const std::vector<std::size_t>& ids,
                               const std::vector<std::string>& metrics) override {
    log_event("profile " + std::to_string(ids.size()));
    std::vector<Metrics> readings;
    for (const std::size_t id : ids) {
      const double efficiency = lanes_.at(id).efficiency;
      readings.emplace_back();
      for (const std::string& name : metrics) {
        readings.back()[name] =
            efficiency < 0 ? Reading{.reason = "no loads", .applies = false} : Reading{.value = efficiency};
      }
    }
    return readings;
  }

  // Two instructions run in 25 full warps. The first loads 4 bytes a lane, with the scripted efficiency.
  // Every input fits f16, and is random unless it has a file.
  std::vector<BufferValues> survey_values(std::size_t /*id*/, const Binary& /*probe*/) override {
    std::vector<BufferValues> all;
    for (const Buffer& buffer : workload_.buffers) {
      const bool is_random = is_input(buffer.role) && !workload_.inputs.contains(buffer.name);
      all.push_back({buffer, is_random});
      if (is_input(buffer.role) && !is_random)
        all.back().contents = {{{values::Pattern::heavy_type, false, 1, "they fit f16"}}, {"f16"}};
    }
    return all;
  }

  std::vector<InstructionCounts> count_instructions(std::size_t id) override {
    if (std::exchange(counted_, true)) throw Error("a worker can count only once");
    const Lane& lane = lanes_.at(id);
    std::vector<InstructionCounts> counts;
    for (const std::uint32_t offset : {0, 16})
      counts.push_back(
          {lane.symbol, offset, {{sass::kWarps, 25}, {sass::kThreads, 800}, {sass::kThreadsOn, 800}}});
    counts.front().counters.insert({{sass::kLoads, 25},
                                    {sass::kWidths[2], 25},
                                    {sass::kIdealSectors, 100},
                                    {sass::kSectors, 100 / lane.efficiency}});
    return counts;
  }

  void clear() override { lanes_.clear(); }

 private:
  struct Lane {
    double time_us = 0, efficiency = 1;
    Fault fault = Fault::none;
    std::string symbol;
    int laps = 0;
  };

  [[noreturn]] void fail(Status status, const char* message = "planted") {
    clear();
    throw CandidateFault(status, message);
  }

  void log_span(char edge) const { log_event(edge + std::to_string(ordinal_), "TILESMITH_TEST_SPANS"); }

  int ordinal_ = 0;
  Workload workload_;
  std::map<std::uint64_t, Workload> set_aside_;
  double items_ = 0, delay_us_ = 0;
  FakeDriver* driver_ = nullptr;
  std::optional<LoadedChain> layers_;
  bool opened_ = false, loaded_ = false, counted_ = false, is_full_ = false;
  std::vector<Lane> lanes_;
};

}  // namespace
}  // namespace tilesmith::test

int main(int argc, char** argv) {
  tilesmith::test::TestDevice device;
  return tilesmith::serve_host(argc, argv, device);
}
