#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "core/config/settings.hpp"

namespace tilesmith {

/// Says how long each problem of a run may search, counting what it spent before.
///
/// A `total_budget` goes where the time is. Each problem is first scouted with a small, even share, and the
/// rest is divided in proportion to the best times found.
class Budget {
 public:
  Budget(const SearchSettings& settings, std::size_t problems) : settings_(settings), accounts_(problems) {}

  /// Nothing if there is no need to scout.
  std::optional<double> scouting_s() const;

  struct Account {
    double spent_s = 0;
    double usable_s = HUGE_VAL;     ///< By when it would have run out of candidates.
    std::optional<double> best_us;  ///< Nothing if no trial has succeeded.
  };
  void scouted(std::size_t problem, const Account& account) { accounts_[problem] = account; }

  /// Problems are asked for in order, each after `finished` for the one before. Nothing means no limit.
  std::optional<double> seconds_for(std::size_t problem) const;
  void finished(std::size_t problem, double spent_s) { accounts_[problem].spent_s = spent_s; }

 private:
  double share_of(std::size_t problem, double seconds) const;

  const SearchSettings& settings_;
  std::vector<Account> accounts_;
};

}  // namespace tilesmith
