#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/kernel/formula.hpp"
#include "core/kernel/plan.hpp"

namespace tilesmith {

struct Goal {
  Formula formula;
  bool maximize = false;
};

/// The `[search]` table.
struct SearchSettings {
  std::string strategy = "auto";
  std::optional<double> budget_s, total_budget_s;
  std::optional<std::int64_t> max_trials;
  std::int64_t seed = 0;
  std::int64_t finalists = 5;
  double timeout_s = 10;
  bool deterministic = true;
  CacheMode cache = CacheMode::cold;
  bool warm_start = true;
  bool counter_guidance = false;
  bool baselines = true;  ///< The finalists race against the vendor's library.
  bool counters = true;   ///< The finalists' counters are read.
  /// A network's layers get those two only if the config asks, since a model has many layers.
  bool baselines_in_networks = false, counters_in_networks = false;
  bool fresh = false;               ///< The winners that earlier runs remember are ignored.
  std::vector<std::string> record;  ///< Metrics that every verified trial gets.

  std::vector<std::string> metrics;  ///< The variables of `goals` and `require`.
  std::vector<Goal> goals;           ///< Never empty.
  std::vector<Formula> require;
};

/// `strategies` are the names that `strategy` may have.
SearchSettings read_settings(const Field& table, const std::vector<std::string>& strategies);

/// The same budgets and strategy, with time as the one objective.
SearchSettings by_time_alone(SearchSettings settings);

/// The settings for the layers that networks run.
SearchSettings for_network_layers(SearchSettings settings);

/// Seconds from "20s", "1.5 min", "1h30m", "500ms" or "20". Anything else is an InputError.
double parse_duration(const std::string& text);

}  // namespace tilesmith
