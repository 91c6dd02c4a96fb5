#pragma once

#include "search/jobs/tune.hpp"

namespace tilesmith {

/// The closing table of `tune`, with each winner's details and each kind of failure.
std::string tune_summary_text(const RunResult& run);

Json tune_summary_json(const RunResult& run);
/// One of its `problems`.
Json problem_json(const ProblemResult& result);

}  // namespace tilesmith
