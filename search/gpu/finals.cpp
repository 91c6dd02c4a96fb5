#include "search/gpu/finals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <list>
#include <utility>

#include "core/base/statistics.hpp"
#include "search/gpu/laps.hpp"
#include "search/gpu/profiling.hpp"
#include "search/gpu/range_checks.hpp"
#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

/// The programs of the `default`, `fallback` and `portable` candidates that can be built.
std::vector<Program> standing_programs(const Stage& stage) {
  std::vector<Program> programs;
  for (const Description& family : stage.problem().families) {
    for (const auto& values : {family.default_params, family.fallback, family.portable}) try {
        if (values)
          programs.push_back(stage.build(make_candidate(family, *values), stage.tuned_size()).program);
      } catch (const CandidateFault&) {  // NOLINT(bugprone-empty-catch): the finals drop it with a note
      }
  }
  return programs;
}

/// Each phase takes the GPU anew, so that other problems' trials get their turns in between.
class FinalsDirector {
 public:
  FinalsDirector(Stage& stage, const std::vector<Trial*>& finalists, VendorBaselines& vendors,
                 const SearchSettings& settings)
      : stage_(stage),
        device_(stage.rig().device()),
        trials_(finalists),
        vendors_(vendors),
        settings_(settings) {
    for (Trial* trial : finalists) runners_.push_back({Kind::finalist, placing_of(*trial), trial});
  }

  Finals run() && {
    compile_runners();
    check_finalists_further();
    add_baselines();
    for (bool is_decided = false; !is_decided;) {
      vendors_.host_race(vendor_entrants(), [&](RemoteDevice& worker) {
        is_decided = race(worker);
        worker.clear();
      });
    }
    read_counters();
    add_portable(/*is_last_resort=*/add_fallback());
    check_further_files();
    check_claims();
    catch_up_on_portable();
    return collect();
  }

 private:
  enum class Kind { finalist, baseline, portable, fallback };
  struct Runner {
    Kind kind;
    Placing placing;
    Trial* trial = nullptr;
    std::size_t id = 0;
    std::optional<std::size_t> serial_id;  ///< The same plan, but with a first launch that does not overlap.
    std::vector<double> serial_samples_us;
  };
  using Runners = std::list<Runner>;

  /// `message` begins with the occasion.
  void drop(Runners::iterator runner, Status status, const std::string& message) {
    if (runner->placing.vendor) finals_.complete = false;
    if (runner->trial != nullptr) {
      // It claimed to be valid there, so not even launching is a wrong answer.
      runner->trial->fail(status == Status::pruned ? Status::wrong : status, message);
      finals_.notes.push_back(
          fmt::format("the finalist {} was dropped {}", runner->trial->candidate.text(), message));
    } else {
      finals_.notes.push_back(fmt::format("the {} '{}' was dropped {}",
                                          runner->kind == Kind::baseline   ? "baseline"
                                          : runner->kind == Kind::portable ? "portable kernel"
                                                                           : "fallback",
                                          runner->placing.name, message));
    }
    runners_.erase(runner);
  }

  /// Runs `action`, and drops the runner if it is at fault.
  template <class Action>
  bool survives(Runners::iterator runner, const std::string& occasion, const Action& action) {
    try {
      action();
      return true;
    } catch (const CandidateFault& fault) {
      drop(runner, fault.status(), occasion + ": " + fault.what());
      return false;
    }
  }

  // Before it takes the GPU.
  void compile_runners() {
    std::vector<Program> programs = standing_programs(stage_);
    for (const Trial* trial : trials_)
      programs.push_back(stage_.build(trial->candidate, stage_.tuned_size()).program);
    for (const Program& program : programs) stage_.prefetch(program);
    for (const Program& program : programs) stage_.prefetch(program).wait();
  }

  /// Runs the further checks, and drops the runner if it fails one.
  bool passes_further_checks(Runners::iterator runner) {
    const FurtherChecks& checks = stage_.further_checks();
    return survives(runner, "at the tuned size", [&] {
      const Build build = stage_.build(*runner->placing.candidate, stage_.tuned_size());
      if (runner->kind == Kind::portable)
        portable_us_ = stage_.enter(build).first_run_us;  // It has had no trial.
      device_.clear();
      checks.run(device_, build.plan, stage_.compile(build.program));
    });
  }

  void check_finalists_further() {
    const auto held = stage_.hold(Activity::checks);
    const FurtherChecks& checks = stage_.further_checks();
    finals_.notes = checks.notes();
    finals_.varied_scalars = checks.varied_scalars();
    for (auto next = runners_.begin(); next != runners_.end();) passes_further_checks(next++);
  }

  void add_baselines() {
    const Problem& problem = stage_.problem();
    for (const Description& family : problem.families) {
      if (!family.default_params) continue;
      Placing placing = placing_of({.candidate = make_candidate(family, *family.default_params)});
      placing.name = problem.families.size() == 1 ? "default" : "default " + family.name;
      runners_.push_back({Kind::baseline, placing});
    }
    for (std::size_t i = 0; i < vendors_.size(); ++i) {
      try {
        runners_.push_back({Kind::baseline, {.name = vendors_.name(i), .vendor = vendors_.best(i)}});
      } catch (const CandidateFault& fault) {
        finals_.notes.push_back(fmt::format("no {} baseline: {}", vendors_.name(i), fault.what()));
        finals_.complete = false;
      }
    }
  }

  std::vector<VendorCall> vendor_entrants() const {
    std::vector<VendorCall> calls;
    for (const Runner& runner : runners_) {
      if (runner.placing.vendor) calls.push_back(*runner.placing.vendor);
    }
    return calls;
  }

  static Entrant enter_vendor(const VendorCall& call, RemoteDevice& worker) {
    const auto held = worker.hold(Activity::baselines);
    return worker.enter_vendor(call);
  }

  /// The worker must have the tuned size loaded.
  void enter(Runner& runner, RemoteDevice& worker) {
    Placing& placing = runner.placing;
    const Entrant entrant = placing.vendor
                                ? enter_vendor(*placing.vendor, worker)
                                : stage_.enter(stage_.build(*placing.candidate, stage_.tuned_size()), worker);
    runner.id = entrant.id;
    if (placing.vendor) placing.label = entrant.label;
    placing.samples_us.clear();
    runner.serial_samples_us.clear();
    if (runner.kind != Kind::finalist) return;
    Build serial = stage_.build(*placing.candidate, stage_.tuned_size());
    if (std::exchange(serial.plan.launches.front().overlap, false))
      runner.serial_id = stage_.enter(serial, worker).id;
  }

  static void run_lap(Runner& runner, bool counts, Device& worker) {
    const Lap lap = worker.lap(runner.id);
    runner.placing.cache = lap.cache;
    if (counts) runner.placing.samples_us.push_back(lap.time_us);
    constexpr std::size_t kSerialEvery = 5;  // It is reported, and decides nothing.
    if (counts && runner.serial_id && runner.placing.samples_us.size() % kSerialEvery == 0)
      runner.serial_samples_us.push_back(worker.lap(*runner.serial_id).time_us);
  }

  /// Enters it beside the runners before it. False if the field has changed instead: a finalist that they
  /// crowd out stays out, and for a baseline the last finalist makes room.
  bool join(Runners::iterator runner, RemoteDevice& worker) {
    const auto finalists = std::ranges::count(runners_, Kind::finalist, &Runner::kind);
    bool is_crowded_out = false;
    const bool is_kept = survives(runner, "on entering the race", [&] {
      try {
        enter(*runner, worker);
      } catch (const CandidateFault& fault) {
        is_crowded_out = is_out_of_memory(fault.what()) && runner != runners_.begin() && finalists > 1;
        if (!is_crowded_out) throw;
        worker.clear();
        enter(*runner, worker);  // Does it fit alone?
      }
    });
    if (!is_kept) {
      runners_.splice(std::ranges::find(runners_, Kind::baseline, &Runner::kind), made_room_);
      return false;
    }
    if (!is_crowded_out) return true;
    finals_.complete = false;  // Another program may hold the memory.
    if (runner->kind == Kind::finalist) {
      runners_.erase(runner);
    } else {
      made_room_.splice(made_room_.begin(), runners_, std::next(runners_.begin(), finalists - 1));
    }
    return false;
  }

  /// False if a runner was dropped or stays out, which also ends the others' entries.
  bool race(RemoteDevice& worker) {
    std::vector<Runners::iterator> order;
    for (auto runner = runners_.begin(); runner != runners_.end(); ++runner) {
      if (!join(runner, worker)) return false;
      order.push_back(runner);
    }
    // A network races its layers' finalists again, between their neighbours.
    const bool is_heat =
        stage_.problem().is_in_network && ranks_by_time_alone(settings_) && vendors_.size() == 0;
    for (const Turn turn : race_order(order.size(), is_heat)) {
      const auto runner = order[turn.runner];
      if (!survives(runner, "in the race", [&] { run_lap(*runner, turn.counts, worker); })) return false;
    }
    return std::ranges::all_of(order, [&](Runners::iterator runner) {
      return survives(runner, "after the race", [&] { worker.recheck(runner->id); });
    });
  }

  void read_counters() {
    if (!settings_.counters) return;
    if (const std::string obstacle = stage_.rig().counter_obstacle(); obstacle.empty()) {
      profile_trials(stage_, trials_, counter_metric_names());
    } else {
      for (Trial* trial : trials_) {
        for (const std::string& name : counter_metric_names()) trial->metrics[name] = {.reason = obstacle};
      }
      finals_.notes.push_back("no counters: " + obstacle);
    }
    runners_.remove_if(
        [](const Runner& runner) { return runner.trial != nullptr && runner.trial->status != Status::ok; });
  }

  Runners::iterator add_runner(Kind kind, const Description& family, const Assignment& values) {
    return runners_.insert(runners_.end(), {kind, placing_of({.candidate = make_candidate(family, values)})});
  }

  /// False if there is none. Its time decides nothing, so only a run with baselines spends laps on it.
  bool add_fallback() {
    for (const Description& family : stage_.problem().families) {
      if (!family.fallback) continue;
      const auto held = stage_.hold(Activity::checks);
      const auto runner = add_runner(Kind::fallback, family, *family.fallback);
      if (!passes_further_checks(runner)) continue;
      const bool is_kept = vendors_.size() == 0 || survives(runner, "while it was timed", [&] {
                             enter(*runner, device_);
                             for (const bool counts : {false, true, true, true})
                               run_lap(*runner, counts, device_);
                           });
      device_.clear();
      if (is_kept) return true;
    }
    return false;
  }

  /// Behind a plugin's fallback, a portable kernel is slow and rarely runs. So it is first checked only at
  /// the edge sizes, if there is a reference to judge it there.
  void add_portable(bool is_last_resort) {
    const auto held = stage_.hold(Activity::checks);
    for (const Description& family : stage_.problem().families) {
      if (!family.portable) continue;
      const auto runner = add_runner(Kind::portable, family, *family.portable);
      portable_us_ = HUGE_VAL;
      is_portable_put_off_ = is_last_resort && stage_.problem().layer && family.any_size &&
                             family.evidence == Evidence::reference;
      if (is_portable_put_off_ || passes_further_checks(runner)) return;
    }
  }

  /// The edge sizes are enough only if one of them was above the tuned size, and the fallback is still there.
  void catch_up_on_portable() {
    const auto portable = std::ranges::find(runners_, Kind::portable, &Runner::kind);
    if (!is_portable_put_off_ || portable == runners_.end()) return;
    if (portable->placing.largest_size.value_or(0) > stage_.tuned_size() &&
        std::ranges::count(runners_, Kind::fallback, &Runner::kind) > 0)
      return;
    const auto held = stage_.hold(Activity::checks);
    passes_further_checks(portable);
  }

  void check_further_files() {
    const Problem& problem = stage_.problem();
    std::size_t table = 1;
    for (const LayerFiles& files : problem.further_files)
      check_with(files, fmt::format("with table {} of `files`", ++table));
    // The largest row of a file has set the tolerance, which may be too wide for the others.
    static const LayerFiles none;
    if (problem.families.front().atol_gain > 1) check_with(none, "without `files`");
  }

  void check_with(const LayerFiles& files, const std::string& occasion) {
    const auto held = device_.hold(Activity::checks);
    stage_.load(stage_.tuned_size(), &files);
    for (auto next = runners_.begin(); next != runners_.end();) {
      const auto runner = next++;
      if (runner->kind == Kind::baseline) continue;
      survives(runner, occasion,
               [&] { stage_.enter(stage_.build(*runner->placing.candidate, stage_.tuned_size())); });
      device_.clear();
    }
  }

  void check_claims() {
    std::vector<Placing*> placings;
    const Placing* portable = nullptr;
    for (Runner& runner : runners_) {
      if (runner.kind != Kind::baseline) placings.push_back(&runner.placing);
      if (runner.kind == Kind::portable) portable = &runner.placing;
    }
    const RangeFindings findings = check_ranges(stage_, placings, portable, portable_us_);
    finals_.notes.insert(finals_.notes.end(), findings.notes.begin(), findings.notes.end());
    for (auto next = runners_.begin(); next != runners_.end();) {
      const auto runner = next++;
      const auto fault = findings.faults.find(&runner->placing);
      if (fault != findings.faults.end()) drop(runner, fault->second.status(), fault->second.what());
    }
  }

  std::string keep_binary(const Program& program) {
    finals_.binaries[program.key()] = stage_.compile(program);
    return program.key();
  }

  Finals collect() {
    for (auto& [kind, placing, trial, id, serial_id, serial_samples_us] : runners_) {
      if (placing.candidate) {
        Build build = stage_.build(*placing.candidate, stage_.tuned_size());
        placing.plan = std::move(build.plan);
        placing.binary = keep_binary(build.program);
      }
      if (trial != nullptr) {
        trial->set_samples(placing.samples_us);
        placing.metrics = trial->metrics;
        if (serial_id) placing.metrics[kSerialTimeMetric] = {.value = median(serial_samples_us)};
      }
      if (kind == Kind::portable || kind == Kind::fallback) {
        (kind == Kind::portable ? finals_.portable : finals_.fallback) = std::move(placing);
      } else {
        (kind == Kind::finalist ? finals_.finalists : finals_.baselines).push_back(std::move(placing));
      }
    }
    finals_.workload = stage_.workload();
    if (!finals_.workload->reference.launches.empty())
      finals_.reference_binary = keep_binary(stage_.reference());
    return std::move(finals_);
  }

  Stage& stage_;
  RemoteDevice& device_;
  const std::vector<Trial*>& trials_;
  VendorBaselines& vendors_;
  const SearchSettings& settings_;
  Runners runners_;
  Runners made_room_;  ///< Finalists that gave way to a baseline, and return if it is dropped.
  double portable_us_ = 0;
  bool is_portable_put_off_ = false;
  Finals finals_;
};

}  // namespace

Finals hold_gpu_finals(Stage& stage, const std::vector<Trial*>& finalists, VendorBaselines& vendors,
                       const SearchSettings& settings) {
  return FinalsDirector(stage, finalists, vendors, settings).run();
}

void prepare_finals(Stage& stage, VendorBaselines& vendors, const SearchSettings& settings) {
  for (const Program& program : standing_programs(stage)) stage.prefetch(program);
  vendors.start();
  if (settings.counters) stage.rig().counter_obstacle();
}

}  // namespace tilesmith
