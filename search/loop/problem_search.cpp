#include "search/loop/problem_search.hpp"

#include <algorithm>

#include "core/base/at_scope_end.hpp"
#include "core/base/interrupt.hpp"

namespace tilesmith {
namespace {

/// A profiling session has a large fixed cost, which this many candidates share.
constexpr std::size_t kProfileBatch = 8;

/// Past its budget, a search that has no verified candidate yet goes on up to this many trials.
constexpr std::size_t kTrialsForAnAnswer = 32;

/// The budget does not cut off this many of a problem's first candidates. Simple kernels compile soonest, so
/// what overtakes them can be a thousand times slower, and would then claim most of a total budget.
constexpr std::size_t kFirstChoices = 4;

/// A candidate whose first lap is this many times the leader's gets no more laps.
constexpr double kClearLoser = 1.2;

/// An earlier search that had this share of what the budget allows today is not taken up again for the rest.
constexpr double kNearlyAllTime = 0.9, kNearlyAllTrials = 0.7;

/// The automatic budget ends early after this many times its least trials, plus twice those that it took to
/// find the last gain.
constexpr double kPatience = 1.5;

std::string kind_of(const Problem& problem) {
  std::string kind = (problem.layer ? problem.layer->plugin : "") + '\n' + problem.families.front().precision;
  for (const std::size_t family : problem.searched) kind += '\n' + problem.families[family].name;
  return kind;
}

}  // namespace

// ---- Resuming

ProblemSearch::ProblemSearch(const Problem& problem, std::size_t account, const RunContext& context,
                             ProgressListener listener)
    : problem_(problem),
      account_(account),
      context_(context),
      settings_(context.settings),
      listener_(std::move(listener)),
      space_(context.backend.space(problem)),
      kind_(kind_of(problem)),
      evaluator_(context.backend.evaluator(problem, space_, &context.store)),
      stored_(read_store()),
      proposer_(context.strategies.make(settings_.strategy, briefing())),
      ledger_(problem.name, settings_, context.store, proposer_),
      costly_metrics_(costly_metrics(settings_)),
      recall_(context.winners, problem, space_, ledger_) {
  std::vector<std::string> keys;
  for (auto& [point, trial] : stored_.valid) {
    keys.push_back(trial.key);
    spent_s_ += trial.search_s;
    ledger_.resume(std::move(point), std::move(trial));
  }
  const Source& source = context.backend.source();
  context.store.set_current_trials(problem.name, keys,
                                   {source.device, source.compiler, source.replayed(), problem.sizes});
  resumed_ = keys.size();
  stored_ = {};
}

ProblemSearch::Stored ProblemSearch::read_store() const {
  Stored stored;
  for (Trial& trial : context_.store.all_trials(problem_.name)) {
    const std::optional<Point> point = space_.locate(trial.candidate);
    if (point) trial.candidate = space_.candidate(*point);
    if (point && !deserves_another_try(trial) && trial.key == evaluator_->key(trial.candidate)) {
      stored.valid.emplace_back(*point, std::move(trial));
    } else {
      stored.outdated.push_back(std::move(trial));
    }
  }
  return stored;
}

bool ProblemSearch::deserves_another_try(const Trial& trial) const {
  return (trial.status == Status::timed_out && trial.timeout_s < settings_.timeout_s) ||
         (trial.status == Status::wrong && trial.reference != evaluator_->reference()) ||
         trial.ran_out_of_memory();
}

Briefing ProblemSearch::briefing() {
  const auto score = [this](const Trial& trial) { return judge(settings_, trial.metrics).first_score; };
  std::vector<Precedent> precedents = context_.history.precedents(problem_, space_, score);
  if (precedents.empty() && context_.history.has_files())
    notes_.emplace_back("the warm start had no trials of these families at sizes near enough");
  // What was good before an edit is likely to be good after it.
  Precedent own = settings_.warm_start ? precedent_of(stored_.outdated, space_, score) : Precedent();
  if (!own.empty()) precedents.insert(precedents.begin(), std::move(own));
  const auto is_outclassed = [this](std::size_t family) {
    return context_.standings.is_outclassed(kind_, space_.families()[family].description().name);
  };
  return {space_,
          static_cast<std::uint64_t>(settings_.seed),
          context_.backend.source().device,
          std::move(precedents),
          settings_.counter_guidance,
          is_outclassed};
}

// ---- When to stop

double ProblemSearch::planned_trials() const {
  return std::min(space_.count(), static_cast<double>(settings_.max_trials.value_or(INT64_MAX)));
}

void ProblemSearch::ask_budget() {
  const auto done = static_cast<double>(ledger_.entries().size());
  const double usable_s = done == 0 ? HUGE_VAL : spent_s_ * std::max(planned_trials() / done, 1.0);
  // Until its first choices are in, its best may be a naive kernel, and would claim all of the others' time.
  context_.budget.update(account_, spent_s_, usable_s,
                         first_choices_.empty() ? ledger_.best_time_us() : std::nullopt);
  allowed_ =
      is_scouting_ ? Budget::Allowance{context_.budget.scouting_s()} : context_.budget.allowance(account_);
}

/// With `more_trials`: whether it will be once those have come in, if they gain nothing.
bool ProblemSearch::is_out_of_time(std::size_t more_trials) const {
  if (!allowed_.seconds || !first_choices_.empty()) return false;
  const auto done = static_cast<double>(ledger_.entries().size()),
             trials = done + static_cast<double>(more_trials);
  if (!ledger_.best_time_us() && done < kTrialsForAnAnswer) return false;
  const double spent_s = spent_s_ * trials / done;
  if (!allowed_.least_trials) return spent_s >= *allowed_.seconds;
  const double patience = kPatience * *allowed_.least_trials + 2 * static_cast<double>(ledger_.last_gain());
  return spent_s >= Budget::kUsualMostS || (trials >= patience && ledger_.best_time_us()) ||
         (trials >= *allowed_.least_trials && spent_s >= *allowed_.seconds);
}

// A small space is searched again anyway: its kernels are in the compile cache.
bool ProblemSearch::may_rest_on_memory() const {
  return allowed_.least_trials && space_.count() > kPatience * *allowed_.least_trials &&
         recall_.had(kNearlyAllTrials * *allowed_.least_trials, kNearlyAllTime * Budget::kUsualMostS);
}

// ---- Trials

void ProblemSearch::run(bool has_result) {
  const AtScopeEnd hand_on([this] { context_.budget.finish(account_); });
  ask_budget();
  const auto done = static_cast<double>(ledger_.entries().size());
  const bool had_nearly_all =
      allowed_.least_trials ? done >= kNearlyAllTrials * *allowed_.least_trials
                            : settings_.total_budget_s && spent_s_ >= kNearlyAllTime * *allowed_.seconds;
  if (!is_out_of_time() && !(has_result && had_nearly_all && ledger_.best_time_us())) search();
  if (settings_.goals.size() > 1) profile_contenders();
  add_to_history();
}

void ProblemSearch::scout() try {
  is_scouting_ = true;
  ask_budget();
  if (!is_out_of_time()) search();
  add_to_history();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
}

void ProblemSearch::add_to_history() {
  if (settings_.warm_start) context_.history.add(problem_.name, problem_.sizes, context_.store);
}

std::vector<std::string> ProblemSearch::notes() const {
  std::vector<std::string> notes = notes_;
  if (rests_on_memory_ && recall_.holds())
    notes.emplace_back(
        "an earlier run's winner was verified and timed again, in place of a search; --fresh searches anew");
  return notes;
}

bool ProblemSearch::search_if_misled() {
  if (!rests_on_memory_ || recall_.holds()) return false;
  search();
  add_to_history();
  return true;
}

void ProblemSearch::search() {
  submit_known();
  rests_on_memory_ = may_rest_on_memory();
  submit_ahead();
  if (in_flight_ == 0) return;
  report(Progress::Stage::searching);
  if (!is_scouting_) evaluator_->expect_finals();
  evaluator_->set_up();

  context_.clock.join();
  const AtScopeEnd leave([this] { context_.clock.leave(); });
  charged_until_s_ = context_.clock.now_s();
  for (std::size_t next_promotion = 0; in_flight_ > 0 && !is_out_of_time();) {
    throw_if_interrupted();
    collect();
    ask_budget();
    submit_ahead();
    while (is_time_to_profile() && profile_batch(kProfileBatch)) {
    }
    if (settings_.goals.size() > 1 && ledger_.entries().size() >= next_promotion) {
      ledger_.promote_front();
      next_promotion = ledger_.entries().size() * 17 / 16 + kProfileBatch;
    }
    if (settings_.counter_guidance && counter_schedule_.is_due(ledger_.entries().size())) profile_leaders();

    const auto done = static_cast<double>(ledger_.entries().size());
    const double for_the_rest = (planned_trials() - done) * spent_s_ / done;
    report(Progress::Stage::searching,
           std::max(0.0, std::min(for_the_rest, allowed_.seconds.value_or(HUGE_VAL) - spent_s_)));
  }
  evaluator_->abandon();
  in_flight_ = 0;
  first_choices_.clear();
}

// What the user runs today goes first, so that no strategy ends up worse than that. Then come the winners
// that earlier runs remember.
void ProblemSearch::submit_known() {
  std::vector<Candidate> known = recall_.candidates();
  if (const Description& family = problem_.families.front(); family.default_params)
    known.insert(known.begin(), make_candidate(family, *family.default_params));
  for (const Candidate& candidate : known) {
    if (static_cast<double>(resumed_ + in_flight_) >= planned_trials()) return;
    if (const std::optional<Point> point = space_.locate(candidate); point && proposer_.take(*point))
      submit({*point});
  }
}

void ProblemSearch::submit(const std::vector<Point>& points) {
  for (const Point& point : points) {
    evaluator_->submit(space_.candidate(point));
    if (ledger_.entries().empty() && first_choices_.size() < kFirstChoices) first_choices_.push_back(point);
  }
  in_flight_ += points.size();
}

void ProblemSearch::submit_ahead() {
  rests_on_memory_ = rests_on_memory_ && (in_flight_ > 0 || recall_.holds());
  if (rests_on_memory_) return;
  // A strategy that thinks is waited for only when the evaluator is running short, as a replay always is.
  const std::size_t alone = proposer_.learns() ? evaluator_->look_ahead() : evaluator_->blind_look_ahead();
  // Side by side, searches keep twice as much going, which lasts while the GPU is busy with someone's finals.
  std::size_t wanted = std::min(alone, 2 * alone / std::max<std::size_t>(context_.searches, 1) + 1);
  // The cores are better spent on another problem than on a trial that would come too late.
  if (allowed_.least_trials && context_.searches > 1 && is_out_of_time(in_flight_)) wanted = 0;
  const auto must_wait = [&] { return !proposer_.learns() || 3 * in_flight_ < 2 * wanted; };
  submit(proposer_.collect(must_wait()));
  const auto most = static_cast<std::size_t>(settings_.max_trials.value_or(INT64_MAX));
  const std::size_t limit = std::min(wanted, most - std::min(most, ledger_.entries().size()));
  proposer_.request(limit - std::min(limit, in_flight_), must_wait());
  submit(proposer_.collect(must_wait()));
}

void ProblemSearch::charge(Trial& trial, double seconds) {
  trial.search_s += seconds;
  spent_s_ += seconds;
}

void ProblemSearch::collect() {
  Trial trial = evaluator_->collect(give_up_us());
  --in_flight_;
  trial.timeout_s = settings_.timeout_s;
  trial.reference = evaluator_->reference();
  const double now_s = context_.clock.now_s();
  charge(trial, std::exchange(trial.search_s, 0) + now_s - std::exchange(charged_until_s_, now_s));
  Point point = *space_.locate(trial.candidate);
  std::erase(first_choices_, point);
  ledger_.add(std::move(point), std::move(trial));
  if (settings_.warm_start && ranks_by_time_alone(settings_)) share_standings();
}

void ProblemSearch::share_standings() {
  for (const auto& [family, time_us] : ledger_.family_times_us())
    context_.standings.set(kind_, family, problem_.name, time_us / *ledger_.best_time_us());
}

std::optional<double> ProblemSearch::give_up_us() const {
  if (ledger_.leader() == nullptr || !ranks_by_time_alone(settings_)) return std::nullopt;
  return kClearLoser * ledger_.leader()->standing.scores.front();
}

// ---- Counters and energy

// The first objective alone can steer the search, and the others take a second for each candidate.
bool ProblemSearch::may_put_off_profiles() const {
  return allowed_.seconds && settings_.goals.size() > 1 && is_cheap(settings_.goals.front(), settings_);
}

// Trials then have a quarter of the budget to themselves, so that profiles are not spent on the first few,
// and half of the rest.
bool ProblemSearch::is_time_to_profile() const {
  return !may_put_off_profiles() || spent_s_ - profiling_s_ >= *allowed_.seconds / 4 + profiling_s_;
}

void ProblemSearch::profile_contenders() {
  const auto can_stop = [this] {
    if (!may_put_off_profiles() || !is_out_of_time() || ledger_.leader() == nullptr) return false;
    const std::vector<Ledger::Entry*> left = ledger_.contenders();
    return left.empty() || left.front()->standing.first_score >= ledger_.leader()->standing.first_score;
  };
  while (!can_stop() && profile_batch(1)) {
  }
}

bool ProblemSearch::profile_batch(std::size_t at_least) {
  if (costly_metrics_.empty()) return false;
  std::vector<Ledger::Entry*> batch = ledger_.contenders();
  if (batch.size() < at_least) return false;
  batch.resize(std::min(batch.size(), kProfileBatch));
  profile(batch, costly_metrics_);
  return true;
}

void ProblemSearch::profile_leaders() {
  std::vector<Ledger::Entry*> leaders = ledger_.best(CounterSchedule::kLeaders);
  std::erase_if(leaders, [](const Ledger::Entry* entry) { return has_counters(entry->trial.metrics); });
  if (!leaders.empty()) profile(leaders, counter_metric_names());
}

void ProblemSearch::record_metrics() {
  constexpr std::size_t kBatch = 32;
  std::vector<std::string> metrics = settings_.record;
  std::erase_if(metrics, std::not_fn(is_costly));
  std::vector<Ledger::Entry*> entries = ledger_.lacking(metrics);
  for (auto next = entries.begin(); next != entries.end();) {
    const auto first = std::exchange(next, std::ranges::next(next, kBatch, entries.end()));
    profile({first, next}, metrics, /*is_charged=*/false);
    report(Progress::Stage::searching);
  }
}

void ProblemSearch::profile(const std::vector<Ledger::Entry*>& entries,
                            const std::vector<std::string>& metrics, bool is_charged) {
  throw_if_interrupted();
  const Stopwatch watch;
  evaluator_->profile(trials_of(entries), metrics);
  if (is_charged) charge(entries.front()->trial, watch.seconds());
  charged_until_s_ = context_.clock.now_s();
  for (Ledger::Entry* entry : entries) ledger_.update(*entry);
  profiling_s_ += watch.seconds();
}

void ProblemSearch::report(Progress::Stage stage, std::optional<double> seconds_left) const {
  if (!listener_) return;
  Progress progress{.problem = problem_.name,
                    .stage = stage,
                    .trials = ledger_.entries().size(),
                    .resumed = resumed_,
                    .seconds_left = seconds_left};
  if (seconds_left && spent_s_ > 0 && !is_scouting_)
    progress.share_searched = spent_s_ / (spent_s_ + *seconds_left);
  if (const Ledger::Entry* leader = ledger_.leader()) {
    progress.best_us = leader->trial.metrics.at(kTimeMetric).value;
    progress.best_family = leader->trial.candidate.family;
  }
  listener_(progress);
}

}  // namespace tilesmith
