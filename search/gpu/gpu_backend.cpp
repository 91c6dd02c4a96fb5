#include "search/gpu/gpu_backend.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <list>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/base/at_scope_end.hpp"
#include "core/base/digest.hpp"
#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"
#include "core/base/text.hpp"
#include "core/compile/toolkit.hpp"
#include "search/gpu/finals.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/network/network_evaluator.hpp"
#include "search/gpu/pipeline/pipeline_evaluator.hpp"
#include "search/gpu/profiling.hpp"
#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

class GpuEvaluator final : public Evaluator {
 public:
  GpuEvaluator(Rig& rig, const Problem& problem, const Space& space, const SearchSettings& settings,
               std::string identity, std::size_t look_ahead)
      : rig_(rig),
        settings_(settings),
        stage_(rig, problem, space, settings.cache),
        vendors_(stage_, settings),
        identity_(std::move(identity)),
        look_ahead_(look_ahead) {}
  GpuEvaluator(const GpuEvaluator&) = delete;
  GpuEvaluator& operator=(const GpuEvaluator&) = delete;
  ~GpuEvaluator() override { abandon(); }

  std::string key(const Candidate& candidate) const override {
    std::string launched;
    try {
      const Build build = stage_.build(candidate, stage_.tuned_size());
      const Description& family = *stage_.problem().find_family(candidate.family);
      // The finals can fail a candidate for what it claims about other sizes.
      launched = fmt::format("{} {} {} {}", build.program.key(), json_text(build.plan), family.prune_spills,
                             family.dynamic.value_or(""));
      if (family.length) launched += fmt::format(" {}", family.length->most);
      for (const Rule& rule : family.valid_when) launched += "\n" + rule.formula.text();
    } catch (const CandidateFault& fault) {
      launched = fault.what();
    }
    return digest(fmt::format("{}\n{}\n{}\n{}", identity_, stage_.workload_key(candidate),
                              candidate.identity(), launched));
  }

  std::string reference() const override { return stage_.reference_key(); }

  std::size_t look_ahead() const override { return look_ahead_; }
  // Quick compiles then make up for slow ones, and for a GPU that is still starting.
  std::size_t blind_look_ahead() const override { return 8 * look_ahead_; }

  void submit(const Candidate& candidate) override {
    if (!std::exchange(reference_submitted_, true)) stage_.prefetch(stage_.reference());
    Submission& submission = submitted_.emplace_back();
    submission.trial = {.key = key(candidate), .candidate = candidate};
    try {
      Build build = stage_.build(candidate, stage_.tuned_size());
      submission.plan = std::move(build.plan);
      submission.compiled = rig_.pool().submit(build.program, withdrawal_.get_token());
    } catch (const CandidateFault& fault) {
      submission.trial.fail(fault.status(), fault.what());
    }
  }

  void expect_finals() override { prepare_finals(stage_, vendors_, settings_); }

  void set_up() override {
    const auto held = stage_.hold(Activity::set_up);
    stage_.further_checks();
  }

  bool can_collect() const override { return std::ranges::any_of(submitted_, &Submission::is_ready); }

  Trial collect(std::optional<double> give_up_us) override {
    Submission submission = take_ready();
    try {
      if (submission.compiled.valid()) measure(submission, give_up_us);
    } catch (const CandidateFault& fault) {
      submission.trial.fail(fault.status(), fault.what());
    }
    return std::move(submission.trial);
  }

  void abandon() override {
    std::exchange(withdrawal_, {}).request_stop();
    submitted_.clear();
  }

  void profile(const std::vector<Trial*>& trials, const std::vector<std::string>& metrics) override {
    profile_trials(stage_, trials, metrics);
  }

  std::string race_conditions() override {
    return kFinalsVersion + (settings_.counters ? rig_.counter_obstacle() : " without counters") +
           (settings_.baselines ? "" : " without baselines");
  }

  Finals race(const std::vector<Trial*>& finalists) override {
    return hold_gpu_finals(stage_, finalists, vendors_, settings_);
  }

 private:
  struct Submission {
    Trial trial;
    Plan plan;
    std::shared_future<Compiled> compiled;  ///< Not valid if the candidate was pruned before compiling.

    bool is_ready() const {
      return !compiled.valid() || compiled.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }
  };

  Submission take_ready() {
    auto ready = submitted_.end();
    while ((ready = std::ranges::find_if(submitted_, &Submission::is_ready)) == submitted_.end()) {
      throw_if_interrupted();
      submitted_.front().compiled.wait_for(std::chrono::milliseconds(2));
    }
    Submission submission = std::move(*ready);
    submitted_.erase(ready);
    return submission;
  }

  void measure(Submission& submission, std::optional<double> give_up_us) {
    Trial& trial = submission.trial;
    const Compiled& compiled = submission.compiled.get();
    trial.compile_s = compiled.seconds;
    const Binary& binary = binary_of(compiled);
    trial.metrics = static_metrics(submission.plan, binary, rig_.info());
    check_compiled(*stage_.problem().find_family(trial.candidate.family), submission.plan, binary,
                   rig_.info());

    const auto held = stage_.hold(Activity::trials);
    const Stopwatch watch;
    const AtScopeEnd charge([&] { trial.search_s = watch.seconds(); });
    const bool may_be_damaged = rig_.device().was_set_aside();
    try {
      trial.set_samples(verify_and_time(submission.plan, binary, give_up_us));
    } catch (const CandidateFault& fault) {
      // Another problem's kernel may have strayed into the buffers. They are made anew for a second try.
      if (!may_be_damaged || fault.status() != Status::wrong) throw;
      trial.set_samples(verify_and_time(submission.plan, binary, give_up_us));
    }
  }

  std::vector<double> verify_and_time(const Plan& plan, const Binary& binary,
                                      std::optional<double> give_up_us) {
    RemoteDevice& device = rig_.device();
    const FurtherChecks& further_checks = stage_.further_checks();
    std::vector<double> samples_us = sample_laps(device, device.enter(plan, binary), give_up_us);
    device.clear();
    // A wrong leader would mislead the strategy, and cut short the laps of the right candidates.
    if (const double time_us = median(samples_us); time_us < leader_us_) {
      further_checks.run(device, plan, binary);
      leader_us_ = time_us;
    }
    return samples_us;
  }

  Rig& rig_;
  const SearchSettings& settings_;
  Stage stage_;
  VendorBaselines vendors_;
  std::string identity_;
  std::size_t look_ahead_;
  std::list<Submission> submitted_;
  std::stop_source withdrawal_;
  bool reference_submitted_ = false;
  double leader_us_ = HUGE_VAL;  ///< The fastest that has passed the further checks.
};

class GpuBackend final : public Backend {
 public:
  GpuBackend(const Environment& environment, const SearchSettings& settings,
             std::shared_ptr<CompilePool> pool)
      : rig_(environment, settings.timeout_s, std::move(pool)),
        settings_(settings),
        network_layer_settings_(for_network_layers(settings)),
        pool_sharers_(environment.devices.size()) {
    const DeviceInfo& gpu = rig_.info();
    // The model rather than the card, so that a job can resume on another node of a cluster.
    const std::string identity =
        fmt::format("{}, {} SMs, {}, {}", gpu.name, gpu.sms, gpu.target, toolkit().identity);
    source_ = {gpu, toolkit().compiler, identity, environment.device};
  }

  void require_metrics(const SearchSettings& settings) {
    std::vector<std::string> needed = costly_metrics(settings);
    std::ranges::copy_if(settings.record, std::back_inserter(needed), is_costly);
    if (settings.counter_guidance) std::ranges::copy(counter_metric_names(), std::back_inserter(needed));
    if (const std::string obstacle = needed.empty() ? "" : rig_.device().obstacle(needed);
        !obstacle.empty()) {
      throw InputError(fmt::format("[search] needs {}, but {}", fmt::join(needed, ", "), obstacle));
    }
  }

  Space space(const Problem& problem) const override {
    constexpr double kUsableShare = 0.95;  // The context, guard bands and workspaces take the rest.
    Space space(problem);
    const double needed = problem.device_bytes(space.reference_values());
    const auto memory = static_cast<double>(rig_.info().memory_bytes);
    if (needed > kUsableShare * memory) {
      throw InputError(fmt::format(
          "{}: does not fit the GPU: with its reference it needs {}, and {} has {}; use smaller sizes",
          problem.where, format_bytes(needed), rig_.info().name, format_bytes(memory)));
    }
    return space;
  }

  void foresee(const Problem& problem) override {
    if (problem.network) references_.try_emplace(&problem, problem, rig_);
  }

  std::unique_ptr<Evaluator> evaluator(const Problem& problem, const Space& space,
                                       const Store* store) override {
    if (problem.pipeline) return make_pipeline_evaluator(rig_, problem, *store, source_.identity);
    if (problem.network) {
      foresee(problem);
      return make_network_evaluator(rig_, problem, references_.at(&problem), *store, settings_,
                                    source_.identity);
    }
    return std::make_unique<GpuEvaluator>(rig_, problem, space,
                                          problem.is_in_network ? network_layer_settings_ : settings_,
                                          source_.identity, look_ahead());
  }

  // More than the pool compiles at once, so that a slow measurement does not leave it idle.
  std::size_t look_ahead() const override {
    return std::max<std::size_t>(rig_.pool().size() * 3 / 2 / pool_sharers_, 1) + 1;
  }

  Usage usage() const override { return {rig_.device().seconds(), rig_.pool().busy_s(), rig_.pool().size()}; }

 private:
  Rig rig_;
  const SearchSettings& settings_;
  SearchSettings network_layer_settings_;
  std::size_t pool_sharers_;
  std::map<const Problem*, NetworkReferences> references_;
};

std::vector<int> choose_devices(const Environment& environment, const Seat* seat) {
  std::vector<int> devices = environment.devices;
  if (environment.all_devices || (seat != nullptr && devices.empty())) {
    RemoteDevice worker(environment.worker, 0);
    devices.resize(list_gpus(worker).size());
    std::iota(devices.begin(), devices.end(), 0);
  }
  if (devices.empty()) return {environment.device};
  if (seat != nullptr) return {devices[seat->rank_on_node % devices.size()]};
  return devices;
}

}  // namespace

Backends open_gpus(Environment environment, const SearchSettings& settings, const Seat* seat) {
  environment.devices = choose_devices(environment, seat);
  if (environment.jobs == 0) {
    environment.jobs =
        default_compile_processes(environment.devices.size(), seat != nullptr ? seat->ranks_on_cores : 1);
  }
  const bool reads_counters = seat == nullptr || seat->rank == 0;
  const auto pool = std::make_shared<CompilePool>(environment.compile_options(settings.timeout_s));
  const auto open = [&](int device) {
    Environment own = environment;
    own.device = device;
    return std::make_unique<GpuBackend>(own, settings, pool);
  };
  // At once, as each takes about a second.
  auto opening = transformed(environment.devices,
                             [&](int device) { return std::async(std::launch::async, open, device); });

  Backends backends;
  for (auto& opened : opening) {
    std::unique_ptr<GpuBackend> backend = opened.get();
    if (reads_counters && backends.empty()) backend->require_metrics(settings);
    backends.push_back(std::move(backend));
  }
  return backends;
}

}  // namespace tilesmith
