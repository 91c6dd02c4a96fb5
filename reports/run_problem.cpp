#include "reports/run_problem.hpp"

#include <algorithm>

namespace tilesmith {

std::vector<RunProblem> read_problems(const Store& store, const std::string& run) {
  std::vector<ProblemResult> results = store.current_results();
  std::vector<RunProblem> problems;
  for (const std::string& name : store.current_problems()) {
    RunProblem& problem =
        problems.emplace_back(RunProblem{run, name, store.current_trials(name), store.find_origin(name)});
    const auto result = std::ranges::find(results, name, &ProblemResult::name);
    if (result == results.end()) continue;
    // A result stands in for an origin that was not kept. It can also be older than the trials.
    if (!problem.origin) problem.origin = {result->device, result->compiler, result->replayed, result->sizes};
    if (problem.origin->device.name == result->device.name && problem.origin->sizes == result->sizes)
      problem.result = std::move(*result);
  }
  return problems;
}

}  // namespace tilesmith
