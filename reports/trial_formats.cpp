#include "reports/trial_formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/base/lists.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

std::string param_cell(const Candidate& candidate, const std::string& name) {
  const Value* value = candidate.find(name);
  if (value == nullptr) return "";
  return value->is_number() ? value->repr()
                            : text_cell(value->is_string() ? value->as_string() : value->repr());
}

std::string metric_cell(const Trial& trial, const std::string& name) {
  const std::optional<double> value = value_of(trial.metrics, name);
  return value ? fmt::format("{}", *value) : "";
}

}  // namespace

std::string format_trial_table(const std::vector<RunProblem>& problems) {
  std::vector<std::string> params;
  std::set<std::string> metrics;
  for (const RunProblem& problem : problems) {
    for (const Trial& trial : problem.trials) {
      for (const std::string& name : trial.candidate.names) add_once(params, name);
      for (const auto& [name, reading] : trial.metrics) metrics.insert(name);
    }
  }
  metrics.erase(kTimeMetric);

  std::vector<std::string> cells{"run",    "device", "replayed",  "problem",  "trial",
                                 "family", "status", kTimeMetric, "compile_s"};
  for (const std::string& name : params) cells.push_back(text_cell("params." + name));
  for (const std::string& name : metrics) cells.push_back(text_cell("metrics." + name));
  cells.emplace_back("message");
  std::string text = csv_line(cells);
  for (const auto& [run, name, trials, origin, result, profile] : problems) {
    std::size_t number = 0;
    for (const Trial& trial : trials) {
      cells = {text_cell(run),
               origin ? text_cell(origin->device.name) : "",
               origin ? fmt::format("{}", origin->replayed) : "",
               text_cell(name),
               std::to_string(++number),
               text_cell(trial.candidate.family),
               name_of(trial.status),
               metric_cell(trial, kTimeMetric),
               fmt::format("{:.6g}", trial.compile_s)};
      for (const std::string& param : params) cells.push_back(param_cell(trial.candidate, param));
      for (const std::string& metric : metrics) cells.push_back(metric_cell(trial, metric));
      cells.push_back(text_cell(trial.message));
      text += csv_line(cells);
    }
  }
  return text;
}

Recording recording_of(std::vector<RunProblem> problems) {
  std::erase_if(problems, [](const RunProblem& problem) { return problem.trials.empty(); });
  Recording recording = Recording::of_unknown_origin();
  for (const RunProblem& problem : problems) {
    if (!problem.origin)
      throw InputError(
          fmt::format("{}: the device of '{}' was not kept; resume that run", problem.run, problem.name));
    const Origin& origin = *problem.origin;
    if (recording.problems.empty()) {
      recording.device = origin.device;
      recording.compiler = origin.compiler;
    } else if (origin.device.name != recording.device.name) {
      throw InputError(fmt::format(
          "'{}' of {} is from {}, but '{}' of {} is from {}; a T4 file has one device, so report each alone",
          problems.front().name, problems.front().run, recording.device.name, problem.name, problem.run,
          origin.device.name));
    }
    auto merged = std::ranges::find(recording.problems, problem.name, &Recording::Problem::name);
    if (merged == recording.problems.end()) {
      merged = recording.problems.insert(merged, {problem.name, origin.sizes});
    } else if (merged->sizes != origin.sizes) {
      throw InputError(fmt::format("{}: '{}' has other sizes than in an earlier run; report each alone",
                                   problem.run, problem.name));
    }
    std::ranges::copy(problem.trials, std::back_inserter(merged->trials));
    if (merged->baselines.empty() && problem.result) merged->baselines = problem.result->baselines;
    recording.replayed = recording.replayed || origin.replayed;
  }
  return recording;
}

}  // namespace tilesmith
