#pragma once

#include <deque>

#include "search/loop/objective.hpp"
#include "search/loop/proposer.hpp"
#include "search/store/store.hpp"

namespace tilesmith {

/// One problem's trials with their standings. Whatever is entered here reaches the store and the strategy.
class Ledger {
 public:
  struct Entry {
    Point point;
    Trial trial;
    Standing standing;

    bool qualifies() const { return trial.status == Status::ok && standing.qualifies(); }
  };

  Ledger(std::string problem, const SearchSettings& settings, Store& store, Proposer& proposer)
      : problem_(std::move(problem)), settings_(settings), store_(store), proposer_(proposer) {}

  const std::deque<Entry>& entries() const { return entries_; }

  void add(Point point, Trial trial);

  /// Takes over a trial of an earlier run, and judges it by today's settings.
  void resume(Point point, Trial trial);

  /// Call after changing an entry's trial.
  void update(Entry& entry);

  const Entry* leader() const { return leader_; }
  /// Of any trial that is `ok`, whatever the objectives.
  std::optional<double> best_time_us() const { return best_time_us_; }
  const std::map<std::string, double>& family_times_us() const { return family_times_us_; }
  /// How many trials there were when the best time last fell by more than noise.
  std::size_t last_gain() const { return last_gain_; }

  /// The best `count` that qualify, best first.
  std::vector<Entry*> best(std::size_t count);

  /// Those that await a costly metric and could still win, the most promising first.
  std::vector<Entry*> contenders();

  /// The verified ones that have no Reading for one of `metrics`.
  std::vector<Entry*> lacking(const std::vector<std::string>& metrics);

  /// Tells the strategy that the whole Pareto front is as good as the leader, so that it searches along it.
  void promote_front();

 private:
  void assess(Entry& entry);
  void note_time(std::size_t place);
  void tell_strategy(const Entry& entry);

  std::string problem_;
  const SearchSettings& settings_;
  Store& store_;
  Proposer& proposer_;
  std::deque<Entry> entries_;
  const Entry* leader_ = nullptr;
  std::vector<Entry*> promoted_;
  std::optional<double> best_time_us_, gained_us_;
  std::map<std::string, double> family_times_us_;
  std::size_t last_gain_ = 0;
};

std::vector<Trial*> trials_of(const std::vector<Ledger::Entry*>& entries);

bool scores_better(const Ledger::Entry* a, const Ledger::Entry* b);

/// Those of `ranked`, which is sorted by `scores_better`, that no other beats on every goal.
std::vector<Ledger::Entry*> pareto_front(const std::vector<Ledger::Entry*>& ranked);

}  // namespace tilesmith
