#pragma once

#include "core/config/settings.hpp"
#include "core/gpu/counters/metrics.hpp"

namespace tilesmith {

/// How a verified candidate stands with `minimize`, `maximize` and `require`.
struct Standing {
  std::vector<double> scores;  ///< One for each goal, lower being better. Empty until all can be computed.
  std::optional<double> first_score;  ///< That of the first goal, as soon as it is known.
  std::string rejection;              ///< Why it cannot win.
  bool pending = false;               ///< It is not rejected, but some metric has yet to be measured.
  std::vector<std::string> notes;

  bool qualifies() const { return rejection.empty() && !pending; }
};

Standing judge(const SearchSettings& settings, const Metrics& metrics);

/// The goals and the requirements as text. It is part of stored keys, so its form must not change.
std::string objectives_text(const SearchSettings& settings);

/// The metrics that the settings use and that take a pass of their own: counters and energy.
std::vector<std::string> costly_metrics(const SearchSettings& settings);

/// True if it needs no such pass.
bool is_cheap(const Goal& goal, const SearchSettings& settings);

/// True if the one goal is the least time, so that a slow first lap settles a candidate.
bool ranks_by_time_alone(const SearchSettings& settings);

/// True if `a` is nowhere worse than `b`, and somewhere better.
bool dominates(const std::vector<double>& a, const std::vector<double>& b);

/// True for a metric that takes a profiling session.
bool is_costly(const std::string& metric);

/// Whether a kernel could make up, between its neighbours, for what it loses to the best one alone.
bool may_win_in_a_network(double time_us, double best_us);

}  // namespace tilesmith
