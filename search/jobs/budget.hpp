#pragma once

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

  /// `best_us` is 0 for a problem that has no use for more time, and nothing if no trial has succeeded.
  void scouted(std::size_t problem, double spent_s, std::optional<double> best_us);

  /// Problems are asked for in order, each after `finished` for the one before. Nothing means no limit.
  std::optional<double> seconds_for(std::size_t problem) const;
  void finished(std::size_t problem, double spent_s) { accounts_[problem].spent_s = spent_s; }

 private:
  struct Account {
    double spent_s = 0;
    std::optional<double> best_us;
  };

  const SearchSettings& settings_;
  std::vector<Account> accounts_;
};

}  // namespace tilesmith
