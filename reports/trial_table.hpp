#pragma once

#include "reports/run_problem.hpp"

namespace tilesmith {

/// CSV with a row for each trial, and a column for each parameter and metric.
std::string format_trial_table(const std::vector<RunProblem>& problems);

}  // namespace tilesmith
