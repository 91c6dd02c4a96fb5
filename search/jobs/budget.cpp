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

// Divides `seconds` among this problem and the later ones. Whoever cannot use its share leaves the rest to
// the others.
double Budget::share_of(std::size_t problem, double seconds) const {
  struct Claim {
    std::size_t problem;
    double weight, room_s;
  };
  double slowest_us = 1e-9;  // A problem without a time yet is taken to be as slow as the slowest.
  for (const Account& account : accounts_) slowest_us = std::max(slowest_us, account.best_us.value_or(0));
  std::vector<Claim> claims;
  double weights = 0;
  for (std::size_t i = problem; i < accounts_.size(); ++i) {
    // Its own estimate is left out: if that is right, it stops by itself.
    const double most_s =
        std::min(i == problem ? HUGE_VAL : accounts_[i].usable_s, settings_.budget_s.value_or(HUGE_VAL));
    const double first_s = std::min(most_s, scouting_s().value_or(0));
    seconds -= first_s;
    claims.push_back({i, std::max(accounts_[i].best_us.value_or(slowest_us), 1e-9), most_s - first_s});
    weights += claims.back().weight;
  }
  std::ranges::sort(claims, {}, [](const Claim& claim) { return claim.room_s / claim.weight; });
  for (const auto& [claimant, weight, room_s] : claims) {
    const double share = std::min(room_s, seconds * std::min(weight / weights, 1.0));
    if (claimant == problem) return scouting_s().value_or(0) + share;
    seconds -= share;
    weights -= weight;
  }
  return 0;
}

std::optional<double> Budget::seconds_for(std::size_t problem) const {
  constexpr double kDefaultBudgetS = 20;
  constexpr double kLeastGrowth = 1.1;  // So that a finished run is not taken up again for a scrap.
  if (!settings_.total_budget_s)
    return settings_.budget_s || settings_.strategy == "exhaustive" ? settings_.budget_s : kDefaultBudgetS;

  double left_s = *settings_.total_budget_s, unspent_s = left_s;
  for (std::size_t i = 0; i < accounts_.size(); ++i) {
    unspent_s -= accounts_[i].spent_s;
    left_s -= i < problem ? accounts_[i].spent_s : 0;
  }
  const double spent_s = accounts_[problem].spent_s,
               seconds = std::min(share_of(problem, left_s), spent_s + unspent_s);
  return seconds < kLeastGrowth * spent_s ? spent_s : seconds;
}

}  // namespace tilesmith
