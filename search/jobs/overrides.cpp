#include "search/jobs/overrides.hpp"

#include <fmt/format.h>

#include <cmath>

#include "core/support/text.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {
namespace {

std::string listed_strategy(const std::string& spelling) {
  const std::vector<std::string> names = strategy_names();
  for (const std::string& name : names) {
    if (fold_spelling(name) == fold_spelling(spelling)) return name;
  }
  throw InputError(fmt::format("unknown strategy '{}'; {}", spelling, suggestion(spelling, names)));
}

}  // namespace

void SearchOverrides::apply_to(SearchSettings& settings) const {
  if (budget_s && !(*budget_s > 0 && std::isfinite(*budget_s)))
    throw InputError("budget: expected a finite, positive duration");
  if (max_trials && *max_trials < 1) throw InputError("max_trials: expected at least 1");
  if (seed && *seed < 0) throw InputError("seed: expected at least 0");

  if (strategy) settings.strategy = listed_strategy(*strategy);
  if (budget_s) settings.budget_s = budget_s;
  if (max_trials) settings.max_trials = max_trials;
  if (seed) settings.seed = *seed;
}

}  // namespace tilesmith
