#include "reports/run_problem.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "reports/profile/profile_json.hpp"

namespace tilesmith {

std::vector<RunProblem> read_problems(const Store& store, const std::string& run) {
  std::vector<ProblemResult> results = store.current_results();
  const KeptProfiles profiles = kept_profiles(store.folder());
  std::vector<RunProblem> problems;
  for (const std::string& name : store.current_problems()) {
    RunProblem& problem =
        problems.emplace_back(RunProblem{run, name, store.current_trials(name), store.find_origin(name)});
    const auto result = std::ranges::find(results, name, &ProblemResult::name);
    if (result == results.end()) continue;
    // A result stands in for an origin that was not kept. It can also be older than the trials.
    if (!problem.origin) problem.origin = {result->device, result->compiler, result->replayed, result->sizes};
    if (problem.origin->device.name != result->device.name || problem.origin->sizes != result->sizes)
      continue;
    if (const auto profile = profiles.find({name, result->fingerprint}); profile != profiles.end())
      problem.profile = std::make_shared<const Json>(profile->second);
    problem.result = std::move(*result);
  }
  return problems;
}

std::vector<RunProblem> read_runs(const std::vector<std::filesystem::path>& runs,
                                  const std::vector<std::string>& only) {
  std::vector<RunProblem> all;
  for (const std::filesystem::path& run : runs) {
    for (RunProblem& problem : read_problems(Store(run, Store::Access::read), run.string()))
      all.push_back(std::move(problem));
  }
  return transformed(select_by_name(transformed(all, &RunProblem::name), only),
                     [&](std::size_t place) { return std::move(all[place]); });
}

}  // namespace tilesmith
