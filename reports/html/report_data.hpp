#pragma once

#include "reports/run_problem.hpp"

namespace tilesmith {

/// What the HTML report of these problems draws.
Json report_data(const std::vector<RunProblem>& problems);

}  // namespace tilesmith
