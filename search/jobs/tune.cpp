#include "search/jobs/tune.hpp"

#include <future>

#include "core/base/interrupt.hpp"
#include "core/base/lists.hpp"
#include "core/base/task_queue.hpp"
#include "search/cluster/team.hpp"
#include "search/gpu/gpu_backend.hpp"
#include "search/jobs/load_config.hpp"
#include "search/jobs/preflight.hpp"
#include "search/jobs/side_by_side.hpp"
#include "search/loop/problem_tuner.hpp"
#include "search/replay/replay_backend.hpp"

namespace tilesmith {
namespace {

/// The problems that `only` picks, and the layers of the networks among them.
std::vector<const Problem*> select_for_tuning(const std::vector<Problem>& problems,
                                              std::vector<std::string> only) {
  if (only.empty()) return select_problems(problems, only);
  for (const Problem* problem : select_problems(problems, only)) {
    if (problem->network)
      std::ranges::copy(transformed(problem->parts, &Problem::name), std::back_inserter(only));
  }
  return select_problems(problems, only);
}

/// It is bad input if no problem is left.
Refusals refusals_of(const std::vector<const Problem*>& problems, CompilePool& pool) {
  Refusals refusals;
  for (const Problem* problem : problems) {
    throw_if_interrupted();
    if (const auto need = preflight(*problem, typical_device(), pool)) refusals[problem->name] = *need;
  }
  if (refusals.empty() || refusals.size() < problems.size()) return refusals;
  throw InputError(problems.front()->where + ": " + refusals.at(problems.front()->name));
}

/// Calls `task` with each number below `count`, on up to `most` threads. Throws what the first to fail threw.
void for_each_at_once(std::size_t count, std::size_t most, const std::function<void(std::size_t)>& task) {
  TaskQueue tasks(most);
  for (std::size_t i = 0; i < count; ++i) {
    throw_if_interrupted();
    tasks.start([&task, i] {
      task(i);
      return TaskQueue::Ending();
    });
  }
  tasks.end_all();
}

void choose_stand_ins(std::vector<Problem>& problems, const TuneOptions& options, const DeviceInfo& device,
                      CompilePool& pool) {
  const std::vector<const Problem*> chosen = select_for_tuning(problems, options.only);
  for_each_at_once(chosen.size(), pool.size(), [&](std::size_t i) {
    choose_stand_in(problems[chosen[i] - problems.data()], device, pool);
  });
}

/// Reads the problems too, before any GPU is opened.
Backends open_members(const Config& config, const Catalog& catalog, const Environment& environment,
                      const TuneOptions& options, std::vector<Problem>& problems, Refusals& refusals) {
  Backends members;
  if (options.replay) {
    members.push_back(make_replay_backend(*options.replay, config.settings, options.paced));
    problems = config.problems(catalog, members.front()->source().device);
    return members;
  }
  const DeviceInfo expected = expected_device(environment);
  CompilePool pool(environment.compile_options(config.settings.timeout_s));
  pool.submit(inspector_program(expected.target));  // After a long config, opening finds it in the cache.
  problems = config.problems(catalog, expected);
  for (const Problem* problem : select_for_tuning(problems, options.only)) problem->require_kernel();
  refusals = refusals_of(select_for_tuning(problems, options.only), pool);
  auto choosing =
      std::async(std::launch::async, [&] { choose_stand_ins(problems, options, expected, pool); });
  members = open_gpus(environment, config.settings,
                      options.cluster != nullptr ? &options.cluster->seat() : nullptr);
  choosing.get();
  // A rank may have got another of its node's GPUs.
  if (const DeviceInfo& gpu = members.front()->source().device;
      gpu.name != expected.name || gpu.sms != expected.sms) {
    problems = config.problems(catalog, gpu);
    choose_stand_ins(problems, options, gpu, pool);
  }
  return members;
}

/// The GPU memory that each needs. Throws the InputError of the first that cannot be tuned.
std::vector<double> check_spaces(const Backend& backend, const std::vector<const Problem*>& problems) {
  std::vector<double> bytes(problems.size());
  for_each_at_once(problems.size(), backend.look_ahead(), [&](std::size_t i) {
    const Space space = backend.space(*problems[i]);
    if (!backend.source().replayed()) bytes[i] = problems[i]->device_bytes(space.reference_values());
  });
  return bytes;
}

/// The time that the searches do not share. A trial's time on the GPU is charged to its own problem, and the
/// rest to none. Only the automatic budget, which is for all of a model's tuning, includes its set-up and
/// finals.
double withheld_s(const Usage& usage, bool is_automatic) {
  constexpr std::array kOverhead{Activity::set_up, Activity::checks, Activity::races};
  double seconds = 0;
  for (const auto& [activity, own_s] : usage.gpu_s)
    seconds += is_automatic && contains(kOverhead, activity) ? 0 : own_s;
  return seconds;
}

struct NetworkUse {
  std::size_t batch = 0;  ///< Its place among the network's batches.
  double steps = 0;
};

/// By problem, its first use in a network.
std::map<std::string, NetworkUse> network_uses(const std::vector<const Problem*>& problems) {
  std::map<std::string, NetworkUse> uses;
  std::map<std::string, std::size_t> batches;
  for (const Problem* problem : problems) {
    if (!problem->network) continue;
    const std::size_t batch = batches[problem->network->name]++;
    std::map<std::string, NetworkUse> own;
    for (const NetworkStep& step : problem->network->steps)
      ++own.try_emplace(step.problem, NetworkUse{batch}).first->second.steps;
    uses.merge(own);
  }
  return uses;
}

std::vector<Budget::Rivalry> rivalries(const std::vector<const Problem*>& problems) {
  std::map<std::string, std::size_t> places;
  for (std::size_t i = 0; i < problems.size(); ++i) places[problems[i]->name] = i;
  std::vector<Budget::Rivalry> all;
  for (const Problem* problem : problems) {
    if (!problem->network) continue;
    const std::vector<NetworkStep>& steps = problem->network->steps;
    const auto place_of = [&](std::size_t step) { return places.at(steps[step].problem); };
    for (std::size_t step = problem->network->unfused_steps(); step < steps.size(); ++step)
      all.push_back({place_of(step), transformed(steps[step].replaces, place_of)});
  }
  return all;
}

}  // namespace

void assist_tuning(const Config& config, const Environment& environment, const TuneOptions& options) {
  const Catalog catalog(environment.plugin_dirs);
  std::vector<Problem> problems;
  Refusals refusals;
  const Backends members = open_members(config, catalog, environment, options, problems, refusals);
  const std::vector<const Problem*> chosen = select_for_tuning(problems, options.only);
  check_spaces(*members.front(), chosen);
  serve_rank_0(*options.cluster, *members.front(), chosen, config.settings);
}

TuneJob::TuneJob(const Config& config, const Environment& environment, const TuneOptions& options)
    : settings_(config.settings),
      composite_settings_(by_time_alone(settings_)),
      catalog_(environment.plugin_dirs),
      strategies_(environment.plugin_dirs),
      winners_dir_(options.replay ? "" : environment.winners_dir) {
  for (const std::filesystem::path& path : options.warm_start) history_.add_file(path);
  Backends members = open_members(config, catalog_, environment, options, problems_, refusals_);
  chosen_ = select_for_tuning(problems_, options.only);
  device_bytes_ = check_spaces(*members.front(), chosen_);
  if (members.size() == 1 && options.cluster == nullptr) {
    backend_ = std::move(members.front());
  } else {
    backend_ = std::make_unique<Team>(std::move(members), options.cluster, chosen_, settings_);
  }

  const auto fingerprints = transformed(problems_, [this](const Problem& problem) {
    return std::pair(problem.name, fingerprint(problem, settings_of(problem), backend_->source()));
  });
  store_.emplace(options.out, Store::Access::write);
  if (options.replay && store_->holds_measurements()) {
    throw InputError(options.out.string() +
                     ": a replay would replace the measured results here; use another --out");
  }
  store_->set_current_problems(fingerprints);
  if (!settings_.warm_start) return;
  for (const auto& [name, sizes] : store_->tuned_sizes()) history_.add(name, sizes, *store_);
}

const SearchSettings& TuneJob::settings_of(const Problem& problem) const {
  return problem.is_composite() ? composite_settings_ : settings_;
}

// The first size of each layer makes one model, the second size another, and so on. A network may run a layer
// at several sizes, so there its batches count.
std::vector<Budget::Account> TuneJob::accounts(const Winners& winners) const {
  std::map<std::string, double> stored_us;
  for (const ProblemResult& result : store_->current_results()) {
    if (!result.finalists.empty()) stored_us[result.name] = result.finalists.front().time_us();
  }
  std::map<std::string, std::size_t> sizes;
  const std::map<std::string, NetworkUse> uses = network_uses(chosen_);
  return transformed(chosen_, [&](const Problem* problem) {
    const Description& family = problem->families.front();
    Budget::Account account{
        .model = sizes[layer_name(problem->name, family)]++,
        .occurrences = static_cast<double>(problem->occurrences),
        .floor_us = family.flops + family.bytes > 0
                        ? roofline_us(backend_->source().device, family.flops, family.bytes, family.precision)
                        : std::nullopt,
        .is_composite = problem->is_composite()};
    if (const auto use = uses.find(problem->name); use != uses.end()) {
      account.model = use->second.batch;
      if (problem->occurrences == 1) account.occurrences = use->second.steps;
    }
    if (const auto stored = stored_us.find(problem->name); stored != stored_us.end()) {
      account.best_us = stored->second;
      account.spent_s = store_->search_seconds(problem->name);
    } else if (const double time_us = winners.recall(*problem).time_us; time_us > 0) {
      account.best_us = time_us;
    }
    return account;
  });
}

Schedule TuneJob::schedule() const {
  constexpr std::size_t kInFlightForEach = 3;
  constexpr double kSharedMemory = 0.125;
  const Source& source = backend_->source();
  std::vector<Schedule::Entry> entries;
  for (std::size_t i = 0; i < chosen_.size(); ++i) {
    const Problem& problem = *chosen_[i];
    // Timing rotates through buffers that fill L2 twice. A composite problem needs its layers' winners.
    entries.push_back(
        {.table = problem.name.substr(0, settings_.warm_start ? problem.name.find('/') : std::string::npos),
         .bytes = device_bytes_[i] + 2 * static_cast<double>(source.device.l2_bytes),
         .runs_alone = problem.is_composite() || source.replayed()});
  }
  // Counters and energy keep the GPU for so long that one search fills it.
  const bool is_profiled = !costly_metrics(settings_).empty();
  return {std::move(entries), is_profiled ? 1 : backend_->look_ahead() / kInFlightForEach + 1,
          kSharedMemory * static_cast<double>(source.device.memory_bytes)};
}

RunResult TuneJob::run(const ProgressListener& listener) {
  const Source& source = backend_->source();
  RunResult run{.device = source.device, .replayed = source.replayed(), .starting_s = watch_.seconds()};
  const Winners winners(winners_dir_, settings_, source);
  Budget budget(settings_, source.replayed(), accounts(winners), rivalries(chosen_));
  SearchClock clock([&] { return withheld_s(backend_->usage(), budget.is_automatic()); });
  FamilyStandings standings;
  std::atomic<std::size_t> searches = 0;

  std::vector<std::optional<ProblemResult>> results(chosen_.size());
  const auto context_of = [&](std::size_t i) {
    return RunContext{settings_of(*chosen_[i]),
                      strategies_,
                      history_,
                      standings,
                      *backend_,
                      *store_,
                      budget,
                      clock,
                      winners,
                      searches};
  };
  const auto scout = [&](std::size_t i, const ProgressListener& report) {
    if (chosen_[i]->is_composite() || refusals_.contains(chosen_[i]->name)) return;
    ProblemSearch(*chosen_[i], i, context_of(i), report).scout();
  };
  const auto tune = [&](std::size_t i, const ProgressListener& report) {
    ProblemSearch search(*chosen_[i], i, context_of(i), report);
    const auto refusal = refusals_.find(chosen_[i]->name);
    results[i] = refusal != refusals_.end() ? refuse_problem(search, refusal->second) : tune_problem(search);
  };
  try {
    for (const Problem* problem : chosen_) backend_->foresee(*problem);
    if (budget.scouting_s()) run_side_by_side(schedule(), searches, scout, listener);
    run_side_by_side(schedule(), searches, tune, listener);
  } catch (const Interrupted&) {
    run.interrupted = true;
  }
  for (std::optional<ProblemResult>& result : results) {
    if (result) run.problems.push_back(*std::move(result));
  }
  run.shares = backend_->shares();
  run.usage = backend_->usage();
  run.seconds = watch_.seconds();
  return run;
}

}  // namespace tilesmith
