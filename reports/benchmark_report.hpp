#pragma once

#include <string>
#include <vector>

#include "search/jobs/rerun.hpp"

namespace tilesmith {

/// The race of each of the store's results as Google Benchmark JSON, a repetition for each round.
std::string format_benchmark_json(const Store& store, const std::vector<ProblemResult>& results);

/// Measures winners and baselines again under Google Benchmark, which reads `flags` and prints the report.
/// False if one of them failed.
bool run_benchmarks(Rerun& rerun, const std::vector<std::string>& flags);

}  // namespace tilesmith
