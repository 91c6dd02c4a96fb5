#include "search/loop/objective.hpp"

#include <fmt/format.h>

#include <cmath>

namespace tilesmith {
namespace {

/// The metrics of one formula, sorted by what is known of them.
struct Operands {
  std::vector<Value> values;
  std::string shown;         // "load_efficiency = 0.62"
  std::string inapplicable;  // Why one does not apply.
  std::string failed;        // Why one could not be measured.
  bool pending = false;
};

Operands operands_of(const Formula& formula, const SearchSettings& settings, const Metrics& metrics) {
  Operands operands{.values = std::vector<Value>(settings.metrics.size())};
  for (const std::size_t place : formula.variables()) {
    const std::string& name = settings.metrics[place];
    const auto found = metrics.find(name);
    if (found == metrics.end()) {
      operands.pending = true;
    } else if (const Reading& reading = found->second; reading.value) {
      operands.values[place] = *reading.value;
      operands.shown +=
          fmt::format("{}{} = {:.4g}", operands.shown.empty() ? "" : ", ", name, *reading.value);
    } else if (reading.applies) {
      operands.failed = fmt::format("{} was not measured: {}", name, reading.reason);
    } else {
      operands.inapplicable = fmt::format("{} does not apply: {}", name, reading.reason);
    }
  }
  return operands;
}

void check_requirement(const Formula& rule, const Operands& operands, Standing& standing) {
  if (!operands.failed.empty()) {
    standing.rejection = operands.failed;
  } else if (!operands.inapplicable.empty()) {
    standing.notes.push_back(fmt::format("`{}` passes because {}", rule.text(), operands.inapplicable));
  } else if (operands.pending) {
    standing.pending = true;
  } else if (!rule.holds(operands.values)) {
    standing.rejection = fmt::format("fails `{}` with {}", rule.text(), operands.shown);
  }
}

void score_goal(const Goal& goal, const Operands& operands, Standing& standing) {
  if (!operands.failed.empty() || !operands.inapplicable.empty()) {
    standing.rejection = operands.failed.empty() ? operands.inapplicable : operands.failed;
  } else if (operands.pending) {
    standing.pending = true;
  } else if (const double value = goal.formula.number(operands.values); std::isfinite(value)) {
    standing.scores.push_back(goal.maximize ? -value : value);
  } else {
    standing.rejection = fmt::format("`{}` is not finite with {}", goal.formula.text(), operands.shown);
  }
}

}  // namespace

Standing judge(const SearchSettings& settings, const Metrics& metrics) {
  Standing standing;
  try {
    for (const Formula& rule : settings.require) {
      if (standing.rejection.empty()) check_requirement(rule, operands_of(rule, settings, metrics), standing);
    }
    for (const Goal& goal : settings.goals) {
      if (standing.rejection.empty())
        score_goal(goal, operands_of(goal.formula, settings, metrics), standing);
      if (&goal == &settings.goals.front() && !standing.scores.empty())
        standing.first_score = standing.scores.front();
    }
  } catch (const InputError& error) {  // Such as a division by a metric that is 0 for this candidate alone.
    standing.rejection = error.what();
  }
  if (!standing.rejection.empty()) return {.rejection = standing.rejection};
  if (standing.scores.size() < settings.goals.size()) standing.scores.clear();
  return standing;
}

bool is_costly(const std::string& metric) {
  return needs_counters(metric) || needs_energy_meter(metric);
}

std::vector<std::string> costly_metrics(const SearchSettings& settings) {
  std::vector<std::string> names = settings.metrics;
  std::erase_if(names, [](const std::string& name) { return !is_costly(name); });
  return names;
}

bool is_cheap(const Goal& goal, const SearchSettings& settings) {
  return std::ranges::none_of(goal.formula.variables(),
                              [&](std::size_t place) { return is_costly(settings.metrics[place]); });
}

bool ranks_by_time_alone(const SearchSettings& settings) {
  const Goal& first = settings.goals.front();
  return settings.goals.size() == 1 && !first.maximize && first.formula.text() == kTimeMetric;
}

std::string objectives_text(const SearchSettings& settings) {
  std::string text;
  for (const Goal& goal : settings.goals) text += (goal.maximize ? "\nmax " : "\nmin ") + goal.formula.text();
  for (const Formula& rule : settings.require) text += "\nrequire " + rule.text();
  return text;
}

bool dominates(const std::vector<double>& a, const std::vector<double>& b) {
  return a != b && std::equal(a.begin(), a.end(), b.begin(), std::less_equal());
}

bool may_win_in_a_network(double time_us, double best_us) {
  constexpr double kMostShare = 1.3, kMostUs = 1.5;
  return time_us <= kMostShare * best_us + kMostUs;
}

}  // namespace tilesmith
