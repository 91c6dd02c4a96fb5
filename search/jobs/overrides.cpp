#include "search/jobs/overrides.hpp"

#include <cmath>

namespace tilesmith {

void SearchOverrides::apply_to(SearchSettings& settings, const StrategyRegistry& strategies) const {
  if (budget_s && !(*budget_s > 0 && std::isfinite(*budget_s)))
    throw InputError("budget: expected a finite, positive duration");
  if (max_trials && *max_trials < 1) throw InputError("max_trials: expected at least 1");
  if (seed && *seed < 0) throw InputError("seed: expected at least 0");

  if (strategy) settings.strategy = strategies.listed_name(*strategy);
  if (budget_s) settings.budget_s = budget_s;
  if (max_trials) settings.max_trials = max_trials;
  if (seed) settings.seed = *seed;
}

}  // namespace tilesmith
