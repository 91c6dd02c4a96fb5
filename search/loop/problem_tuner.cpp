#include "search/loop/problem_tuner.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "core/compile/scan/outline.hpp"
#include "core/support/digest.hpp"
#include "core/support/interrupt.hpp"

namespace tilesmith {
namespace {

/// A profiling session has a large fixed cost, which this many candidates share.
constexpr std::size_t kProfileBatch = 8;

/// Past its budget, a search that has no verified candidate yet goes on up to this many trials.
constexpr std::size_t kTrialsForAnAnswer = 32;

/// A candidate whose first lap is this many times the leader's gets no more laps.
constexpr double kClearLoser = 1.2;

/// Host code that fills a constant is not run, and a reference that reads the same zeros agrees with
/// anything.
std::vector<std::string> notes_on_constants(const Recipe& kernel) {
  std::vector<std::string> notes;
  for (const std::string& name : scan::Outline(kernel.sources->files).blank_constants()) {
    const auto fills_it = [&name](const ArgumentRule& arg) {
      return !arg.constant.empty() &&
             ("::" + name).ends_with(arg.constant.starts_with(':') ? arg.constant : "::" + arg.constant);
    };
    if (std::ranges::any_of(kernel.args, fills_it)) continue;
    notes.push_back(fmt::format(
        R"(the __constant__ {0} holds only zeros; if the kernel reads it, add a buffer with constant = "{0}")",
        name));
  }
  return notes;
}

std::vector<Trial*> trials_of(const std::vector<Ledger::Entry*>& entries) {
  std::vector<Trial*> trials;
  trials.reserve(entries.size());
  for (Ledger::Entry* entry : entries) trials.push_back(&entry->trial);
  return trials;
}

}  // namespace

std::string fingerprint(const Problem& problem, const SearchSettings& settings, const Backend& backend) {
  std::string all = fmt::format("{}\n{}\n{} {} {}", backend.identity(), problem.table,
                                name_of(settings.cache), settings.finalists, settings.deterministic);
  for (const Description& family : problem.families) {
    all += "\n" + family.definition + family.kernel.sources->digest + family.reference.sources->digest;
    for (const ArrayFiles* files : {&family.inputs, &family.expected}) {
      for (const auto& [buffer, file] : *files) all += file.digest;
    }
  }
  for (const Goal& goal : settings.goals) all += (goal.maximize ? "\nmax " : "\nmin ") + goal.formula.text();
  for (const Formula& rule : settings.require) all += "\nrequire " + rule.text();
  return digest(all);
}

ProblemTuner::ProblemTuner(const Problem& problem, const SearchSettings& settings, Backend& backend,
                           Store& store, ProgressListener listener)
    : problem_(problem),
      settings_(settings),
      backend_(backend),
      store_(store),
      listener_(std::move(listener)),
      space_(backend.space(problem)),
      evaluator_(backend.evaluator(problem, space_)),
      strategy_(make_strategy(settings.strategy, space_, settings.seed)),
      ledger_(problem.name, settings, store, *strategy_),
      costly_metrics_(costly_metrics(settings)) {}

ProblemResult ProblemTuner::run(std::optional<double> budget_s) {
  resume();
  ProblemResult result;
  std::map<std::string, Binary> binaries;
  try {
    search(budget_s);
    result = outline();
    if (auto earlier = store_.find_result(problem_.name); earlier && earlier->key == result_key()) {
      report(Progress::Stage::done);
      return *std::move(earlier);
    }
    hold_finals(result, binaries);
    if (result.evidence == Evidence::each_other && !result.finalists.empty()) weigh_agreement(result);
  } catch (const Error& failure) {  // The other problems can still be tuned, and their results written.
    result = outline();
    result.error = failure.what();
  }
  count_trials(result);
  store_.save_result(problem_, result, binaries);
  report(Progress::Stage::done);
  return result;
}

// ---- The search

bool ProblemTuner::deserves_another_try(const Trial& trial) const {
  return (trial.status == Status::timed_out && trial.timeout_s < settings_.timeout_s) ||
         (trial.status == Status::wrong && trial.reference != evaluator_->reference()) ||
         trial.ran_out_of_memory();
}

void ProblemTuner::resume() {
  std::vector<std::string> keys;
  for (Trial& trial : store_.all_trials(problem_.name)) {
    std::optional<Point> point = space_.locate(trial.candidate);
    if (!point) continue;
    trial.candidate = space_.candidate(*point);
    if (deserves_another_try(trial) || trial.key != evaluator_->key(trial.candidate)) continue;
    keys.push_back(trial.key);
    spent_s_ += trial.search_s;
    ledger_.resume(*std::move(point), std::move(trial));
  }
  store_.set_current_trials(problem_.name, keys);
  resumed_ = keys.size();
}

bool ProblemTuner::is_out_of_time(std::optional<double> budget_s) const {
  if (!budget_s || spent_s_ < *budget_s) return false;
  const auto is_ok = [](const Ledger::Entry& entry) { return entry.trial.status == Status::ok; };
  return ledger_.entries().size() >= kTrialsForAnAnswer ||
         std::any_of(ledger_.entries().begin(), ledger_.entries().end(), is_ok);
}

void ProblemTuner::submit_ahead() {
  const auto most = static_cast<std::size_t>(settings_.max_trials.value_or(INT64_MAX));
  while (in_flight_ < evaluator_->look_ahead() && ledger_.entries().size() + in_flight_ < most) {
    // What the user runs today goes first, so that no strategy ends up worse than that.
    const Description& family = problem_.families.front();
    std::optional<Point> point;
    if (family.default_params) point = space_.locate(make_candidate(family, *family.default_params));
    if (!point || !strategy_->take(*point)) point = strategy_->propose();
    if (!point) return;
    evaluator_->submit(space_.candidate(*point));
    ++in_flight_;
  }
}

std::optional<double> ProblemTuner::give_up_us() const {
  if (ledger_.leader() == nullptr || !ranks_by_time_alone(settings_)) return std::nullopt;
  return kClearLoser * ledger_.leader()->standing.scores.front();
}

void ProblemTuner::charge(Trial& trial) {
  const double seconds = std::exchange(uncharged_, Stopwatch()).seconds();
  trial.search_s += seconds;
  spent_s_ += seconds;
}

void ProblemTuner::search(std::optional<double> budget_s) {
  if (is_out_of_time(budget_s)) return;
  submit_ahead();
  if (in_flight_ == 0) return;
  report(Progress::Stage::searching);
  evaluator_->set_up();

  const Stopwatch watch;
  uncharged_ = Stopwatch();
  const double planned =
      std::min(space_.count(), static_cast<double>(settings_.max_trials.value_or(INT64_MAX)));
  while (in_flight_ > 0 && !is_out_of_time(budget_s)) {
    throw_if_interrupted();
    Trial trial = evaluator_->collect(give_up_us());
    --in_flight_;
    trial.timeout_s = settings_.timeout_s;
    trial.reference = evaluator_->reference();
    charge(trial);
    Point point = *space_.locate(trial.candidate);
    ledger_.add(std::move(point), std::move(trial));
    submit_ahead();
    profile_contenders(kProfileBatch);

    const auto done = static_cast<double>(ledger_.entries().size());
    const double for_the_rest = (planned - done) * watch.seconds() / (done - static_cast<double>(resumed_));
    report(Progress::Stage::searching,
           std::max(0.0, budget_s ? std::min(for_the_rest, *budget_s - spent_s_) : for_the_rest));
  }
  evaluator_->abandon();
}

void ProblemTuner::profile_contenders(std::size_t at_least) {
  while (!costly_metrics_.empty()) {
    throw_if_interrupted();
    std::vector<Ledger::Entry*> batch = ledger_.contenders();
    if (batch.size() < at_least) return;
    batch.resize(std::min(batch.size(), kProfileBatch));
    evaluator_->profile(trials_of(batch), costly_metrics_);
    for (Ledger::Entry* entry : batch) ledger_.update(*entry);
  }
}

// ---- The finals

std::vector<Ledger::Entry*> ProblemTuner::choose_finalists() {
  profile_contenders(1);
  std::vector<Ledger::Entry*> entries = ledger_.best(settings_.finalists);
  if (settings_.goals.size() == 1) return entries;
  for (Ledger::Entry* entry : pareto_front(ledger_.best(ledger_.entries().size()))) {
    if (std::count(entries.begin(), entries.end(), entry) == 0) entries.push_back(entry);
  }
  return entries;
}

// The candidate that stood in for the reference may be the wrong one.
void ProblemTuner::weigh_agreement(ProblemResult& result) const {
  std::size_t agree = 0, differ = 0;
  for (const Ledger::Entry& entry : ledger_.entries()) {
    agree += entry.trial.status == Status::ok || entry.trial.status == Status::rejected ? 1 : 0;
    differ += entry.trial.status == Status::wrong ? 1 : 0;
  }
  const std::string stand_in = make_candidate(problem_.families.front(), space_.reference_values()).text();
  const std::string tally = fmt::format("{} of {} agree with {}", agree, agree + differ, stand_in);
  if (differ > 0 && differ >= agree) {
    throw ProblemFailure(
        fmt::format("the candidates disagree, and nothing shows which are right: {}; give a `reference` or "
                    "`expected` outputs",
                    tally));
  }
  result.notes.push_back(fmt::format(
      "there is no reference, so candidates were only compared with each other, and may all be wrong: {}",
      tally));
}

void ProblemTuner::hold_finals(ProblemResult& result, std::map<std::string, Binary>& binaries) {
  report(Progress::Stage::racing);
  std::vector<Ledger::Entry*> entries = choose_finalists();
  while (!entries.empty()) {
    Finals finals = evaluator_->race(trials_of(entries));
    result.notes.insert(result.notes.end(), finals.notes.begin(), finals.notes.end());
    for (Ledger::Entry* entry : entries) {
      entry->trial.reference = evaluator_->reference();
      ledger_.update(*entry);
    }
    const bool lost_some = std::erase_if(entries, std::not_fn(&Ledger::Entry::qualifies)) > 0;
    std::stable_sort(entries.begin(), entries.end(), scores_better);

    // A dropped finalist may have kept a better candidate than the survivors out of the race.
    std::vector<Ledger::Entry*> next = lost_some ? choose_finalists() : entries;
    const bool outsider_leads =
        !next.empty() && std::count(entries.begin(), entries.end(), next.front()) == 0;
    if (!entries.empty() && !outsider_leads) return crown(entries, std::move(finals), result, binaries);
    entries = std::move(next);
  }
  result.error = "no candidate passed";
}

// Only the race counts: a trial that is ahead on its lucky search time has not been through the finals.
void ProblemTuner::crown(const std::vector<Ledger::Entry*>& ranked, Finals finals, ProblemResult& result,
                         std::map<std::string, Binary>& binaries) const {
  const auto placing = [&finals](const Ledger::Entry* entry) {
    const std::string identity = entry->trial.candidate.identity();
    return *std::find_if(finals.finalists.begin(), finals.finalists.end(),
                         [&](const Placing& raced) { return raced.candidate->identity() == identity; });
  };
  std::ranges::transform(ranked, std::back_inserter(result.finalists), placing);
  if (settings_.goals.size() > 1)
    std::ranges::transform(pareto_front(ranked), std::back_inserter(result.front), placing);

  const std::vector<std::string>& notes = ranked.front()->standing.notes;
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  result.baselines = std::move(finals.baselines);
  std::ranges::stable_sort(result.baselines, {}, &Placing::time_us);
  result.portable = std::move(finals.portable);
  result.workload = std::move(finals.workload);
  result.reference_binary = finals.reference_binary;
  binaries = std::move(finals.binaries);
  if (finals.complete) result.key = result_key();
}

std::string ProblemTuner::result_key() const {
  std::string ranked =
      fmt::format("{} {} {} {}", fingerprint(problem_, settings_, backend_), settings_.timeout_s,
                  evaluator_->reference(), evaluator_->race_conditions());
  for (const Ledger::Entry& entry : ledger_.entries())
    ranked += entry.trial.key + name_of(entry.trial.status);
  return digest(ranked);
}

ProblemResult ProblemTuner::outline() const {
  const Description& family = problem_.families.front();
  ProblemResult result{
      .name = problem_.name,
      .plugin = problem_.layer ? problem_.layer->plugin : "",
      .sizes = problem_.sizes,
      .fingerprint = fingerprint(problem_, settings_, backend_),
      .device = backend_.device(),
      .compiler = backend_.compiler(),
      .replayed = backend_.replayed(),
      .evidence = family.evidence,
      .candidates = space_.count(),
      .flops = family.flops,
      .bytes = family.bytes,
      .roofline_us = roofline_us(backend_.device(), family.flops, family.bytes, family.precision)};
  if (!problem_.layer) result.notes = notes_on_constants(family.kernel);
  for (const FamilySpace& space : space_.families()) {
    if (!space.sampled()) continue;
    result.notes.push_back(fmt::format("{} has about {:.2g} candidates, too many to list, so it was sampled",
                                       space.description().name, space.count()));
  }
  return result;
}

void ProblemTuner::count_trials(ProblemResult& result) const {
  std::map<Status, FailureGroup> groups;
  for (const auto& [point, trial, standing] : ledger_.entries()) {
    if (trial.status == Status::ok) {
      ++result.ok_trials;
    } else {
      const FailureGroup first{trial.status, 0, trial.candidate.text() + ": " + trial.message};
      ++groups.try_emplace(trial.status, first).first->second.count;
    }
  }
  for (const auto& [status, group] : groups) result.failures.push_back(group);
}

void ProblemTuner::report(Progress::Stage stage, std::optional<double> seconds_left) const {
  if (!listener_) return;
  Progress progress{.problem = problem_.name,
                    .stage = stage,
                    .trials = ledger_.entries().size(),
                    .resumed = resumed_,
                    .seconds_left = seconds_left};
  if (const Ledger::Entry* leader = ledger_.leader()) {
    progress.best_us = leader->trial.metrics.at(kTimeMetric).value;
    progress.best_family = leader->trial.candidate.family;
  }
  listener_(progress);
}

}  // namespace tilesmith
