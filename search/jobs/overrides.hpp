#pragma once

#include "core/config/settings.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith {

/// The `[search]` keys that a caller can set over those of the config.
struct SearchOverrides {
  std::optional<std::string> strategy;
  std::optional<double> budget_s;
  std::optional<std::int64_t> max_trials, seed;

  /// A value that a config could not have is an InputError.
  void apply_to(SearchSettings& settings, const StrategyRegistry& strategies) const;
};

}  // namespace tilesmith
