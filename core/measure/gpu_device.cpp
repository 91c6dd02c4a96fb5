#include "core/measure/gpu_device.hpp"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "core/gpu/counters/energy_meter.hpp"
#include "core/gpu/counters/range_profiler.hpp"
#include "core/gpu/counters/sass_profiler.hpp"
#include "core/measure/graph_timer.hpp"
#include "core/measure/network/fixture.hpp"
#include "core/measure/pipeline/lane.hpp"

namespace tilesmith {
namespace {

class GpuDevice final : public Device {
 public:
  explicit GpuDevice(std::int64_t guard_bytes) : guard_bytes_(guard_bytes) {}

  std::vector<DeviceInfo> list() override { return query_devices(); }

  void open(int ordinal, const Binary& inspector) override {
    context_.emplace(ordinal);
    inspector_.emplace(*context_, inspector, guard_bytes_);
  }

  std::string obstacle(const std::vector<std::string>& metrics) override {
    try {
      if (wants_energy(metrics)) meter();
      const std::vector<std::string> counted = counter_metrics_in(metrics);
      if (counted.empty()) return {};
      for (const std::string& metric : counted) {
        if (is_raw_counter(metric)) require_known_counter(profiler().chip(), metric);
      }
      // Only a real pass shows whether this user may read counters.
      const Buffer probe{.shape = {1}};
      const DeviceMemory memory = allocate(probe.bytes());
      profiler().collect(counters_behind({}), 1, [&] { inspector_->fill(probe, memory.get()); });
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  }

  void load(const Workload& workload, const Binary& reference) override {
    unload();
    blaming_entrant([&] { fixture_ = std::make_unique<Fixture>(*inspector_, workload, reference); });
  }

  bool switch_workload(std::uint64_t current, std::uint64_t wanted,
                       const std::set<std::uint64_t>& kept) override {
    clear();
    pipeline_.reset();
    network_.reset();
    set_aside_[current] = std::move(fixture_);
    std::erase_if(set_aside_, [&](const auto& entry) { return !kept.contains(entry.first); });
    fixture_ = std::move(set_aside_[wanted]);
    return fixture_ != nullptr;
  }

  bool reaches_end_of(const std::string& buffer) override {
    return blaming_entrant([&] { return fixture_->reaches_end_of(buffer); });
  }

  void load_pipeline(const PipelineWorkload& workload) override {
    unload();
    blaming_entrant([&] { pipeline_.emplace(*inspector_, workload); });
  }

  Entrant enter_pipeline(const PipelineEntry& entry) override {
    return blaming_entrant([&] {
      pipeline_lanes_.emplace_back(make_pipeline_lane(*pipeline_, entry))->verify();
      return Entrant{pipeline_lanes_.size() - 1};
    });
  }

  void load_network(const NetworkWorkload& workload) override {
    unload();
    blaming_entrant([&] { network_.emplace(*inspector_, workload); });
  }

  Entrant enter_network(const NetworkEntry& entry) override {
    return blaming_entrant([&] {
      network_lanes_.emplace_back(*network_, entry);
      return Entrant{network_lanes_.size() - 1};
    });
  }

  NetworkVerdict verify_network(const NetworkEntry& entry) override {
    return blaming_entrant([&] { return network_->verify(entry); });
  }

  std::string vendor_version(const VendorCall& call) override {
    const Plugin& plugin = plugin_of(call);
    const auto probe = [&](const tilesmith_reply* reply) {
      return plugin.functions().baseline_probe(call.name.c_str(), reply);
    };
    return plugin.ask(probe).at("version").get<std::string>();
  }

  VendorOptions vendor_options(const VendorCall& call) override {
    return blaming_entrant([&] {
      const Plugin& plugin = plugin_of(call);
      const auto options = [&](const tilesmith_reply* reply) {
        return plugin.functions().baseline_options(call.name.c_str(), call.problem.c_str(), reply);
      };
      return plugin.ask(options).get<VendorOptions>();
    });
  }

  void prepare_vendor(const VendorCall& call) override {
    blaming_entrant([&] { const VendorBaseline dropped(plugin_of(call), call); });
  }

  Entrant enter(const Plan& plan, const Binary& binary) override {
    return blaming_entrant(
        [&] { return admit(make_kernel_runnable(*inspector_, plan, binary, fixture_->sets())); });
  }

  Entrant enter_vendor(const VendorCall& call) override {
    return blaming_entrant([&] { return admit(make_vendor_runnable(*context_, plugin_of(call), call)); });
  }

  Lap lap(std::size_t id) override {
    return blaming_entrant([&] {
      if (pipeline_) return Lap{pipeline_lanes_.at(id)->lap_us()};
      if (network_) return Lap{network_lanes_.at(id).lap_us()};
      Lap lap = timer_of(id).lap();
      // Damage that was found any later would be laid on the next entrant.
      fixture_->check_guards(*lanes_[id].runnable);
      return lap;
    });
  }

  Lap glance(std::size_t id) override {
    return blaming_entrant([&] {
      Runnable& runnable = *lanes_.at(id).runnable;
      const auto time_of = [&](int runs) {
        const auto enqueue = [&] {
          for (int run = 0; run < runs; ++run) runnable.enqueue(fixture_->buffers(0), 0);
        };
        return time_in_graph_us(*context_, enqueue, [&] { fixture_->restore(0); });
      };
      // The two events add much to one short run. They cancel out of the time that more runs add.
      constexpr double kEnoughUs = 300, kMostMoreRuns = 11;
      double time_us = time_of(1);
      const int more =
          fixture_->runs_in_place() ? 0 : static_cast<int>(std::min(kEnoughUs / time_us, kMostMoreRuns));
      if (more > 0) time_us = (time_of(1 + more) - time_us) / more;
      fixture_->check_guards(runnable);
      return Lap{time_us, fixture_->cache_state(1)};
    });
  }

  double launch_us() override {
    constexpr int kLaunches = 64;
    const auto enqueue = [this] {
      for (int launch = 0; launch < kLaunches; ++launch) inspector_->launch_empty_kernel();
    };
    return time_in_graph_us(*context_, enqueue) / kLaunches;
  }

  void recheck(std::size_t id) override {
    blaming_entrant([&] {
      if (pipeline_) return pipeline_lanes_.at(id)->verify();
      fixture_->verify_as_left(*lanes_.at(id).runnable);
    });
  }

  void check_alignment(std::size_t id, std::int64_t alignment) override {
    blaming_entrant([&] { fixture_->verify_aligned_to(*lanes_.at(id).runnable, alignment); });
  }

  void check_waits(std::size_t id) override {
    blaming_entrant([&] { fixture_->verify_waits(*lanes_.at(id).runnable); });
  }

  void learn(const InputSet& inputs) override {
    blaming_entrant([&] { fixture_->learn(inputs); });
  }

  void check_on(std::size_t id, const InputSet& inputs) override {
    blaming_entrant([&] { fixture_->verify_on(*lanes_.at(id).runnable, inputs); });
  }

  std::vector<Metrics> profile(const std::vector<std::size_t>& ids,
                               const std::vector<std::string>& metrics) override {
    return blaming_entrant([&] {
      std::vector<Metrics> readings = read_counters(ids, counter_metrics_in(metrics));
      for (std::size_t i = 0; wants_energy(metrics) && i < ids.size(); ++i) {
        const GraphTimer& timer = timer_of(ids[i]);
        const auto lap = [&] {
          timer.replay();
          context_->synchronize();
        };
        readings[i].merge(meter().measure(lap, timer.runs()));
      }
      return readings;
    });
  }

  std::vector<InstructionCounts> count_instructions(std::size_t id) override {
    return blaming_entrant([&] {
      fixture_->restore(0);
      return tilesmith::count_instructions(*context_, profiler().chip(),
                                           [&] { lanes_.at(id).runnable->enqueue(fixture_->buffers(0), 0); });
    });
  }

  std::vector<BufferValues> survey_values(std::size_t id, const Binary& probe) override {
    return blaming_entrant([&] {
      const BufferSet buffers = fixture_->buffers(0);
      lanes_.at(id).runnable->enqueue(buffers, 0);
      fixture_->restore(0);  // What is changed in place counts as an input.
      context_->synchronize();
      std::vector<std::uint64_t> addresses;
      for (const auto& [name, address] : buffers) addresses.push_back(address);
      return values::survey_buffers(fixture_->workload(), addresses, probe);
    });
  }

  void clear() override {
    lanes_.clear();
    pipeline_lanes_.clear();
    network_lanes_.clear();
  }

 private:
  struct Lane {
    std::unique_ptr<Runnable> runnable;
    double first_run_us = 0;
    std::optional<GraphTimer> timer;
  };

  void unload() {
    clear();
    fixture_.reset();
    pipeline_.reset();
    network_.reset();
  }

  static bool wants_energy(const std::vector<std::string>& metrics) {
    return std::ranges::any_of(metrics, needs_energy_meter);
  }

  static std::vector<std::string> counter_metrics_in(std::vector<std::string> metrics) {
    std::erase_if(metrics, [](const std::string& name) { return !needs_counters(name); });
    return metrics;
  }

  /// Gives every error a status: a launch that was refused leaves the context usable, and a fault does not.
  template <class Action>
  std::invoke_result_t<Action> blaming_entrant(const Action& action) {
    try {
      return action();
    } catch (const CandidateFault&) {
      clear();
      set_aside_.clear();
      throw;
    } catch (const std::exception& error) {
      if (!context_->is_healthy()) throw CandidateFault(Status::crashed, error.what());
      clear();
      throw CandidateFault(Status::launch_failed, error.what());
    }
  }

  Entrant admit(std::unique_ptr<Runnable> runnable) {
    const double first_run_us = fixture_->verify(*runnable);
    Lane& lane = lanes_.emplace_back();
    lane.runnable = std::move(runnable);
    lane.first_run_us = first_run_us;
    return {lanes_.size() - 1, first_run_us, lane.runnable->label()};
  }

  GraphTimer& timer_of(std::size_t id) {
    Lane& lane = lanes_.at(id);
    if (!lane.timer) lane.timer.emplace(*context_, *fixture_, *lane.runnable, lane.first_run_us);
    return *lane.timer;
  }

  std::vector<Metrics> read_counters(const std::vector<std::size_t>& ids,
                                     const std::vector<std::string>& metrics) {
    std::vector<Metrics> readings(ids.size());
    if (metrics.empty()) return readings;
    std::size_t launches = 0;
    for (const std::size_t id : ids) {
      launches += lanes_.at(id).runnable->launch_count();
      timer_of(id);
    }
    std::size_t runs = 0;  // They rotate through the sets, so that the cache is as it is for timing.
    const std::vector<LaunchCounters> counters = profiler().collect(counters_behind(metrics), launches, [&] {
      for (const std::size_t id : ids) timer_of(id).enqueue(*lanes_[id].runnable, runs++);
    });
    auto next = counters.begin();
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto end = next + static_cast<std::ptrdiff_t>(lanes_[ids[i]].runnable->launch_count());
      for (const std::string& metric : metrics) readings[i][metric] = derive_metric(metric, {next, end});
      next = end;
    }
    return readings;
  }

  const Plugin& plugin_of(const VendorCall& call) {
    return plugins_.try_emplace(call.plugin_file, call.plugin_file).first->second;
  }

  RangeProfiler& profiler() {
    if (!profiler_) profiler_.emplace(*context_);
    return *profiler_;
  }

  EnergyMeter& meter() {
    if (!meter_) meter_.emplace(context_->pci_bus_id());
    return *meter_;
  }

  std::int64_t guard_bytes_;
  std::optional<Context> context_;
  std::optional<Inspector> inspector_;
  std::optional<RangeProfiler> profiler_;
  std::optional<EnergyMeter> meter_;
  std::map<std::string, Plugin> plugins_;
  std::unique_ptr<Fixture> fixture_;
  std::map<std::uint64_t, std::unique_ptr<Fixture>> set_aside_;
  std::deque<Lane> lanes_;
  std::optional<PipelineFixture> pipeline_;
  std::vector<std::unique_ptr<PipelineLane>> pipeline_lanes_;
  std::optional<NetworkFixture> network_;
  std::deque<NetworkFixture::Lane> network_lanes_;
};

}  // namespace

std::unique_ptr<Device> make_gpu_device(std::int64_t guard_bytes) {
  return std::make_unique<GpuDevice>(guard_bytes);
}

}  // namespace tilesmith
