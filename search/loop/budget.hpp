#pragma once

#include <cmath>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/stopwatch.hpp"
#include "core/config/settings.hpp"

namespace tilesmith {

/// Says how long each problem of a run may search, counting what it spent before. Any thread may ask.
///
/// A `budget` is the same for all. A `total_budget` goes where the time is: to the problems whose best time,
/// times their occurrences, is greatest. So does the automatic budget, which a run has if it sets no limit.
class Budget {
 public:
  /// No problem searches for longer, unless the config says so.
  static constexpr double kUsualMostS = 20;

  struct Account {
    std::size_t model = 0;  ///< The problems that run together, such as the layers at one batch size.
    double occurrences = 1;
    std::optional<double> floor_us;  ///< By the roofline.
    bool is_composite = false;

    std::optional<double> best_us;  ///< Nothing if no trial has succeeded.
    double spent_s = 0;
    double usable_s = HUGE_VAL;  ///< By when it would have run out of candidates.
    bool is_finished = false;
  };

  /// A step of a network that either `fused` runs, or all of `separate`. The loser's time does not matter.
  struct Rivalry {
    std::size_t fused;
    std::vector<std::size_t> separate;
  };

  struct Allowance {
    std::optional<double> seconds;  ///< Nothing means no limit.
    /// Only in the automatic budget: the trials that it gets even if they take longer.
    std::optional<double> least_trials;
  };

  /// The trials of a replay cost nothing, so it has no automatic budget.
  Budget(const SearchSettings& settings, bool is_replay, std::vector<Account> accounts,
         std::vector<Rivalry> rivalries = {});

  bool is_automatic() const { return is_automatic_; }

  /// What each problem gets first, so that a `total_budget` can be divided by their times. Nothing if there
  /// is no need for that.
  std::optional<double> scouting_s() const;

  Allowance allowance(std::size_t problem);
  void update(std::size_t problem, double spent_s, double usable_s, std::optional<double> best_us);
  void finish(std::size_t problem);

 private:
  std::vector<double> model_times() const;
  void divide(const std::vector<std::size_t>& problems, const std::vector<double>& times);

  const SearchSettings& settings_;
  bool is_automatic_;
  std::mutex mutex_;
  std::vector<Account> accounts_;
  std::vector<Rivalry> rivalries_;
  std::vector<Allowance> allowances_;
  std::optional<Stopwatch> divided_;  ///< Since the allowances were computed. Nothing if they are outdated.
};

}  // namespace tilesmith
