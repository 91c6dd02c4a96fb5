#pragma once

#include <atomic>

#include "search/loop/budget.hpp"
#include "search/loop/evaluator.hpp"
#include "search/loop/family_standings.hpp"
#include "search/loop/history.hpp"
#include "search/loop/ledger.hpp"
#include "search/loop/progress.hpp"
#include "search/loop/recall.hpp"
#include "search/loop/search_clock.hpp"
#include "search/strategies/counter_schedule.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith {

/// What the problems of one run share. Each part must outlive their searches.
struct RunContext {
  const SearchSettings& settings;
  const StrategyRegistry& strategies;
  History& history;
  FamilyStandings& standings;
  Backend& backend;
  Store& store;
  Budget& budget;
  SearchClock& clock;
  const Winners& winners;
  const std::atomic<std::size_t>& searches;  ///< How many are under way.
};

/// One problem's trials: those that the store has, and then those that its strategy asks for.
class ProblemSearch {
 public:
  /// `account` is its place in the budget.
  ProblemSearch(const Problem& problem, std::size_t account, const RunContext& context,
                ProgressListener listener);

  /// In place of `run`: searches for the budget's `scouting_s`, and leaves any fault to a later `run`.
  void scout();

  /// Only once. `has_result` says that an earlier run has finished this very problem.
  void run(bool has_result);

  /// After the finals. If it skipped its search for a remembered winner that they have not borne out, it
  /// searches now, and gives true.
  bool search_if_misled();

  void remember(const ProblemResult& result) const { recall_.remember(result, spent_s_); }

  /// Reads the objectives' counters and energy for whoever could still win.
  void profile_contenders();

  /// Reads the metrics of `record`, outside the budget.
  void record_metrics();

  void report(Progress::Stage stage, std::optional<double> seconds_left = std::nullopt) const;

  const Problem& problem() const { return problem_; }
  const RunContext& context() const { return context_; }
  const Space& space() const { return space_; }
  Evaluator& evaluator() const { return *evaluator_; }
  Ledger& ledger() { return ledger_; }

  std::vector<std::string> notes() const;

 private:
  struct Stored {
    std::vector<std::pair<Point, Trial>> valid;
    std::vector<Trial> outdated;
  };

  Stored read_store() const;
  bool deserves_another_try(const Trial& trial) const;
  Briefing briefing();

  double planned_trials() const;
  void ask_budget();
  bool is_out_of_time(std::size_t more_trials = 0) const;
  bool may_rest_on_memory() const;

  void search();
  void add_to_history();
  void submit_known();
  void submit(const std::vector<Point>& points);
  void submit_ahead();
  void collect();
  void share_standings();
  void charge(Trial& trial, double seconds);
  std::optional<double> give_up_us() const;

  bool profile_batch(std::size_t at_least);
  bool may_put_off_profiles() const;
  bool is_time_to_profile() const;
  void profile_leaders();
  void profile(const std::vector<Ledger::Entry*>& entries, const std::vector<std::string>& metrics,
               bool is_charged = true);

  const Problem& problem_;
  std::size_t account_;
  RunContext context_;
  const SearchSettings& settings_;
  ProgressListener listener_;

  std::vector<std::string> notes_;
  Space space_;
  std::string kind_;  ///< As in FamilyStandings.
  std::unique_ptr<Evaluator> evaluator_;
  Stored stored_;  ///< Only during construction.
  Proposer proposer_;
  Ledger ledger_;
  std::vector<std::string> costly_metrics_;
  CounterSchedule counter_schedule_;

  std::size_t resumed_ = 0, in_flight_ = 0;
  std::vector<Point> first_choices_;  ///< Those that are still in flight.
  Recall recall_;
  bool rests_on_memory_ = false, is_scouting_ = false;
  Budget::Allowance allowed_;
  double spent_s_ = 0, profiling_s_ = 0;
  double charged_until_s_ = 0;  ///< On the search clock.
};

}  // namespace tilesmith
