#pragma once

#include "search/store/records.hpp"

namespace tilesmith {

/// What one run holds of one problem.
struct RunProblem {
  std::string run, name;
  std::vector<Trial> trials;
  std::optional<Origin> origin;  ///< Missing if an earlier tilesmith left the problem unfinished.
  std::vector<Placing> baselines;
};

/// CSV with a row for each trial, and a column for each parameter and metric.
std::string format_trial_table(const std::vector<RunProblem>& problems);

}  // namespace tilesmith
