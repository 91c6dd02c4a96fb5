#include "search/jobs/budget.hpp"

#include <algorithm>

namespace tilesmith {

std::optional<double> Budget::scouting_s() const {
  constexpr double kScoutingShare = 0.3;
  if (!settings_.total_budget_s || accounts_.size() == 1) return std::nullopt;
  const double even = *settings_.total_budget_s / static_cast<double>(accounts_.size());
  if (settings_.budget_s && *settings_.budget_s <= even) return std::nullopt;
  return kScoutingShare * even;
}

void Budget::scouted(std::size_t problem, double spent_s, std::optional<double> best_us) {
  accounts_[problem] = {spent_s, best_us};
}

std::optional<double> Budget::seconds_for(std::size_t problem) const {
  constexpr double kDefaultBudgetS = 20;
  if (!settings_.total_budget_s)
    return settings_.budget_s || settings_.strategy == "exhaustive" ? settings_.budget_s : kDefaultBudgetS;

  // A problem without a time yet is taken to be as slow as the slowest.
  double slowest_us = 1e-9;
  for (const Account& account : accounts_) slowest_us = std::max(slowest_us, account.best_us.value_or(0));
  const double scouting = scouting_s().value_or(0);
  double to_divide = *settings_.total_budget_s, unspent = to_divide, all_us = 0;
  for (std::size_t i = 0; i < accounts_.size(); ++i) {
    const auto& [spent_s, best_us] = accounts_[i];
    unspent -= spent_s;
    to_divide -= i < problem || best_us == 0 ? spent_s : scouting;
    if (i >= problem) all_us += best_us.value_or(slowest_us);
  }
  const Account& own = accounts_[problem];
  const double share = all_us > 0 ? own.best_us.value_or(slowest_us) / all_us : 0;
  const double seconds = std::min(scouting + share * to_divide, own.spent_s + unspent);
  return std::min(seconds, settings_.budget_s.value_or(seconds));
}

}  // namespace tilesmith
