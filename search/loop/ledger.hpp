#pragma once

#include <deque>

#include "search/loop/objective.hpp"
#include "search/store/store.hpp"
#include "search/strategies/strategy.hpp"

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

  Ledger(std::string problem, const SearchSettings& settings, Store& store, Strategy& strategy)
      : problem_(std::move(problem)), settings_(settings), store_(store), strategy_(strategy) {}

  const std::deque<Entry>& entries() const { return entries_; }

  void add(Point point, Trial trial);

  /// Takes over a trial of an earlier run, and judges it by today's settings.
  void resume(Point point, Trial trial);

  /// Call after changing an entry's trial.
  void update(Entry& entry);

  const Entry* leader() const { return leader_; }

  /// The best `count` that qualify, best first.
  std::vector<Entry*> best(std::size_t count);

  /// Those that await a costly metric and could still win, the most promising first.
  std::vector<Entry*> contenders();

 private:
  void assess(Entry& entry);

  std::string problem_;
  const SearchSettings& settings_;
  Store& store_;
  Strategy& strategy_;
  std::deque<Entry> entries_;
  const Entry* leader_ = nullptr;
};

bool scores_better(const Ledger::Entry* a, const Ledger::Entry* b);

/// Those of `ranked`, which is sorted by `scores_better`, that no other beats on every goal.
std::vector<Ledger::Entry*> pareto_front(const std::vector<Ledger::Entry*>& ranked);

}  // namespace tilesmith
