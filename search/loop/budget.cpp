#include "search/loop/budget.hpp"

#include <algorithm>
#include <map>

#include "search/loop/objective.hpp"

namespace tilesmith {
namespace {

/// The automatic budget of a problem that stands alone. What more search saves falls with the square of the
/// search so far, so a problem that takes a share of a model's time gets the square root of that share.
constexpr double kAloneS = 6, kAloneTrials = 100;
constexpr double kLeastTrials = 6, kModelTrials = 400;

/// With starting and finishing, a model then takes half a minute at each size. The more problems it has, the
/// more finals are left when the search ends.
double model_seconds(double problems) {
  return std::max(12.0, 27 - 0.15 * problems);
}

/// What the others leave raises an automatic budget up to this many times.
constexpr double kMostWindfall = 1.5;

/// Of a `total_budget`, this much is divided evenly.
constexpr double kEvenShare = 0.3;

/// No kernel is much quicker, whatever its roofline says.
constexpr double kLaunchUs = 2;

/// How much of its time counts for one side of a rivalry. More search rarely makes up for a factor of two.
double hope(double own_us, double rival_us) {
  return std::min(std::pow(rival_us / own_us, 4), 1.0);
}
constexpr double kLeastHope = 0.01;

struct Portion {
  std::size_t problem;
  double weight, room_s;
};

/// Divides `seconds` by weight. Whoever has no room for its share leaves the rest to the others.
void pour(std::vector<Portion> portions, double seconds, std::vector<Budget::Allowance>& allowances) {
  double weights = 0;
  for (const Portion& portion : portions) weights += portion.weight;
  std::ranges::sort(portions, {}, [](const Portion& portion) { return portion.room_s / portion.weight; });
  for (const auto& [problem, weight, room_s] : portions) {
    allowances[problem].seconds = std::max(0.0, seconds * std::min(weight / weights, 1.0));
    seconds -= std::min(room_s, *allowances[problem].seconds);
    weights -= weight;
  }
}

}  // namespace

Budget::Budget(const SearchSettings& settings, bool is_replay, std::vector<Account> accounts,
               std::vector<Rivalry> rivalries)
    : settings_(settings),
      is_automatic_(!is_replay && !settings.budget_s && !settings.total_budget_s && !settings.max_trials &&
                    settings.strategy != "exhaustive" && ranks_by_time_alone(settings) &&
                    costly_metrics(settings).empty()),
      accounts_(std::move(accounts)),
      rivalries_(std::move(rivalries)),
      allowances_(accounts_.size()) {}

std::optional<double> Budget::scouting_s() const {
  if (!settings_.total_budget_s || accounts_.size() == 1) return std::nullopt;
  const double even_s = *settings_.total_budget_s / static_cast<double>(accounts_.size());
  return settings_.budget_s && *settings_.budget_s <= even_s ? std::nullopt
                                                             : std::optional(kEvenShare * even_s);
}

Budget::Allowance Budget::allowance(std::size_t problem) {
  constexpr double kStaleAfterS = 0.05;
  const std::lock_guard lock(mutex_);
  if (!settings_.total_budget_s && (!is_automatic_ || accounts_[problem].is_composite))
    return {settings_.budget_s || settings_.strategy == "exhaustive" ? settings_.budget_s : kUsualMostS};
  if (!divided_ || divided_->seconds() > kStaleAfterS) {
    std::map<std::size_t, std::vector<std::size_t>> pools;
    for (std::size_t i = 0; i < accounts_.size(); ++i) {
      if (!is_automatic_ || !accounts_[i].is_composite)
        pools[is_automatic_ ? accounts_[i].model : 0].push_back(i);
    }
    const std::vector<double> times = model_times();
    for (const auto& [model, problems] : pools) divide(problems, times);
    divided_.emplace();
  }
  return allowances_[problem];
}

void Budget::update(std::size_t problem, double spent_s, double usable_s, std::optional<double> best_us) {
  const std::lock_guard lock(mutex_);
  Account& account = accounts_[problem];
  if (best_us && best_us != account.best_us) divided_.reset();
  if (best_us) account.best_us = best_us;
  account.spent_s = spent_s;
  account.usable_s = usable_s;
}

void Budget::finish(std::size_t problem) {
  const std::lock_guard lock(mutex_);
  accounts_[problem].is_finished = true;
  divided_.reset();
}

// A problem without a time yet is taken to be as far from its roofline as the others, or else as slow as the
// slowest.
std::vector<double> Budget::model_times() const {
  double slowest_us = 0, gaps = 0, gap_count = 0;
  for (const Account& account : accounts_) {
    slowest_us = std::max(slowest_us, account.best_us.value_or(0));
    if (!account.floor_us || !(account.best_us > 0)) continue;
    gaps += std::log(*account.best_us / (*account.floor_us + kLaunchUs));
    ++gap_count;
  }
  const double gap = std::exp(gaps / std::max(gap_count, 1.0));
  std::vector<double> once_us, times;
  for (const Account& account : accounts_) {
    const double guess_us = account.floor_us ? gap * (*account.floor_us + kLaunchUs) : slowest_us;
    once_us.push_back(std::max(account.best_us.value_or(guess_us), 1e-3));
    times.push_back(account.occurrences * once_us.back());
  }
  for (const auto& [fused, separate] : rivalries_) {
    double separate_us = 0;
    for (const std::size_t i : separate) separate_us += once_us[i];
    times[fused] -= once_us[fused] * (1 - hope(once_us[fused], separate_us));
    for (const std::size_t i : separate) times[i] -= once_us[i] * (1 - hope(separate_us, once_us[fused]));
  }
  for (std::size_t i = 0; i < times.size(); ++i) times[i] = std::max(times[i], kLeastHope * once_us[i]);
  return times;
}

void Budget::divide(const std::vector<std::size_t>& problems, const std::vector<double>& times) {
  const auto count = static_cast<double>(problems.size());
  double all_time = 0, all_roots = 0;
  for (const std::size_t i : problems) all_time += times[i];
  for (const std::size_t i : problems) all_roots += std::sqrt(times[i] / all_time);
  const double total_s =
      settings_.total_budget_s.value_or(std::min(model_seconds(count), kAloneS * all_roots));

  std::vector<Portion> portions;
  std::map<std::size_t, double> most_s;
  double left_s = total_s, unspent_s = total_s;
  for (const std::size_t i : problems) {
    const Account& account = accounts_[i];
    const double share = times[i] / all_time;
    const double weight =
        is_automatic_ ? std::sqrt(share) / all_roots : kEvenShare / count + (1 - kEvenShare) * share;
    most_s[i] = is_automatic_ ? kMostWindfall * weight * total_s : settings_.budget_s.value_or(HUGE_VAL);
    if (is_automatic_)
      allowances_[i].least_trials =
          std::max(kLeastTrials, std::min(kAloneTrials, kModelTrials / all_roots) * std::sqrt(share));
    unspent_s -= account.spent_s;
    if (account.is_finished) {
      left_s -= account.spent_s;
    } else {
      portions.push_back({i, weight, std::min(most_s[i], account.usable_s)});
    }
  }
  pour(portions, left_s, allowances_);
  // Its own estimate of what it can use is left out: if that is right, it stops by itself.
  for (const Portion& portion : portions) {
    double& seconds = *allowances_[portion.problem].seconds;
    seconds = std::min(
        {seconds, most_s[portion.problem], accounts_[portion.problem].spent_s + std::max(unspent_s, 0.0)});
  }
}

}  // namespace tilesmith
