#include "reports/trial_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "reports/csv.hpp"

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
      for (const std::string& name : trial.candidate.names) {
        if (std::ranges::count(params, name) == 0) params.push_back(name);
      }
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

}  // namespace tilesmith
