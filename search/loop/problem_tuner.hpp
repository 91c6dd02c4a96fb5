#pragma once

#include "core/support/stopwatch.hpp"
#include "search/loop/evaluator.hpp"
#include "search/loop/ledger.hpp"
#include "search/loop/progress.hpp"

namespace tilesmith {

/// Covers all that a problem's result depends on, apart from which trials were made.
std::string fingerprint(const Problem& problem, const SearchSettings& settings, const Backend& backend);

/// Tunes one problem: resumes, searches, holds the finals and stores the result.
class ProblemTuner {
 public:
  ProblemTuner(const Problem& problem, const SearchSettings& settings, Backend& backend, Store& store,
               ProgressListener listener);

  /// `budget_s` includes what earlier runs spent.
  ProblemResult run(std::optional<double> budget_s);

  double spent_s() const { return spent_s_; }

 private:
  bool deserves_another_try(const Trial& trial) const;
  void resume();
  void search(std::optional<double> budget_s);
  bool is_out_of_time(std::optional<double> budget_s) const;
  void submit_ahead();
  std::optional<double> give_up_us() const;
  void profile_contenders(std::size_t at_least);
  void charge(Trial& trial);

  std::vector<Ledger::Entry*> choose_finalists();
  void weigh_agreement(ProblemResult& result) const;
  void hold_finals(ProblemResult& result, std::map<std::string, Binary>& binaries);
  void crown(const std::vector<Ledger::Entry*>& ranked, Finals finals, ProblemResult& result,
             std::map<std::string, Binary>& binaries) const;
  std::string result_key() const;
  ProblemResult outline() const;
  void count_trials(ProblemResult& result) const;
  void report(Progress::Stage stage, std::optional<double> seconds_left = std::nullopt) const;

  const Problem& problem_;
  const SearchSettings& settings_;
  Backend& backend_;
  Store& store_;
  ProgressListener listener_;

  Space space_;
  std::unique_ptr<Evaluator> evaluator_;
  std::unique_ptr<Strategy> strategy_;
  Ledger ledger_;
  std::vector<std::string> costly_metrics_;

  std::size_t resumed_ = 0, in_flight_ = 0;
  double spent_s_ = 0;
  Stopwatch uncharged_;
};

}  // namespace tilesmith
