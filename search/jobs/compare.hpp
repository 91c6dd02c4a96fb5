#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace tilesmith {

struct ComparisonOptions {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> strategies;  ///< Empty for all but `exhaustive`.
  std::vector<std::size_t> evals;
  std::size_t seeds = 0;
};

/// How near a strategy gets to a recorded space's best time in so many trials, over the seeds.
struct StrategyScore {
  std::string space, strategy;
  std::size_t evals = 0;
  double fraction_of_optimum = 0;
  std::optional<double> standard_error;  ///< It takes two seeds.
};

/// Replays each strategy on each problem of each file, one trial at a time. Failed trials count.
std::vector<StrategyScore> compare_strategies(ComparisonOptions options);

}  // namespace tilesmith
