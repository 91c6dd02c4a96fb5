#include "reports/trial_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/support/text.hpp"
#include "reports/trial_table.hpp"
#include "search/replay/recording.hpp"
#include "search/store/store.hpp"

namespace tilesmith {
namespace {

std::vector<RunProblem> read_runs(const ReportOptions& options) {
  std::vector<RunProblem> all;
  std::vector<std::string> names;
  for (const std::filesystem::path& run : options.runs) {
    const Store store(run, Store::Access::read);
    const std::vector<ProblemResult> results = store.current_results();
    for (const std::string& name : store.current_problems()) {
      const auto result = std::ranges::find(results, name, &ProblemResult::name);
      names.push_back(name);
      all.push_back({run.string(), name, store.current_trials(name),
                     result != results.end() ? std::optional(*result) : std::nullopt});
    }
  }
  std::vector<RunProblem> chosen;
  for (const std::size_t place : select_by_name(names, options.only)) chosen.push_back(std::move(all[place]));
  return chosen;
}

/// A recording has one device, and one set of sizes for each name.
Recording recording_of(const std::vector<RunProblem>& problems) {
  Recording recording = Recording::of_unknown_origin();
  const RunProblem* first = nullptr;
  for (const RunProblem& problem : problems) {
    if (problem.trials.empty()) continue;
    auto merged = std::ranges::find(recording.problems, problem.name, &Recording::Problem::name);
    if (merged == recording.problems.end()) merged = recording.problems.insert(merged, {problem.name, "{}"});
    std::ranges::copy(problem.trials, std::back_inserter(merged->trials));
    if (!problem.result) continue;

    const ProblemResult& result = *problem.result;
    if (first == nullptr) {
      first = &problem;
      recording.device = result.device;
      recording.compiler = result.compiler;
    } else if (result.device.name != recording.device.name) {
      throw InputError(
          fmt::format("{} is of {}, but {} is of {}; a T4 file has one device, so report each alone",
                      first->run, recording.device.name, problem.run, result.device.name));
    }
    if (merged->sizes != "{}" && merged->sizes != result.sizes) {
      throw InputError(fmt::format("{}: '{}' has other sizes than in an earlier run; report each alone",
                                   problem.run, problem.name));
    }
    merged->sizes = result.sizes;
    if (merged->baselines.empty()) merged->baselines = result.baselines;
    recording.replayed = recording.replayed || result.replayed;
  }
  return recording;
}

}  // namespace

TrialReport report_trials(const ReportOptions& options) {
  const std::vector<RunProblem> problems = read_runs(options);
  TrialReport report{.text = options.format == "csv" ? format_trial_table(problems)
                                                     : format_recording(recording_of(problems)),
                     .problems = problems.size()};
  for (const RunProblem& problem : problems) report.trials += problem.trials.size();
  return report;
}

void write_report(const TrialReport& report, const std::filesystem::path& out) {
  namespace fs = std::filesystem;
  if (out.filename() == "trials.db" || (fs::exists(out) && !fs::is_regular_file(out)))
    throw InputError(out.string() + ": a report cannot replace this; name another file, or leave out --out");
  if (!fs::is_directory(fs::absolute(out).parent_path()))
    throw InputError(out.string() + ": its folder does not exist; make it first");
  write_atomically(out, report.text);
}

}  // namespace tilesmith
