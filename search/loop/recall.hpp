#pragma once

#include "search/loop/ledger.hpp"
#include "search/loop/winners.hpp"

namespace tilesmith {

/// What earlier runs remember of one problem, and whether its trials here bear that out.
class Recall {
 public:
  Recall(const Winners& winners, const Problem& problem, const Space& space, const Ledger& ledger)
      : winners_(winners),
        problem_(problem),
        space_(space),
        ledger_(ledger),
        known_(winners.recall(problem)) {}

  const std::vector<Candidate>& candidates() const { return known_.candidates; }

  /// Whether the search behind them had this many trials, or this much time.
  bool had(double trials, double search_s) const {
    return known_.trials >= trials || known_.search_s >= search_s;
  }

  /// Whether the remembered winner has passed here, and is about as fast as it was.
  bool holds() const;

  /// Keeps this run's winner, and its close rivals, for later runs.
  void remember(const ProblemResult& result, double search_s) const;

 private:
  const Winners& winners_;
  const Problem& problem_;
  const Space& space_;
  const Ledger& ledger_;
  Recollection known_;
};

}  // namespace tilesmith
