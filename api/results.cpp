#include "api/results.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "reports/check_summary.hpp"
#include "reports/tune_summary.hpp"

// The structs are read from the JSON summaries, so that the two cannot disagree.

namespace tilesmith::api {
namespace {

Progress::Stage stage_of(tilesmith::Progress::Stage stage) {
  switch (stage) {
    case tilesmith::Progress::Stage::searching:
      return Progress::Stage::searching;
    case tilesmith::Progress::Stage::racing:
      return Progress::Stage::racing;
    case tilesmith::Progress::Stage::done:
      break;
  }
  return Progress::Stage::done;
}

Value value_of(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<std::int64_t>();
  if (json.is_number()) return json.get<double>();
  return json.is_string() ? json.get<std::string>() : json_text(json);
}

Winner winner_of(const Json& json) {
  Winner winner{
      .family = json.at("family"), .time_us = json.at("time_us"), .spread_us = json.at("spread_us")};
  for (const auto& param : json.at("params").items()) winner.params[param.key()] = value_of(param.value());
  for (const auto& metric : json.at("metrics").items()) {
    if (!metric.value().is_null()) winner.metrics[metric.key()] = metric.value();
  }
  json.at("missing").get_to(winner.missing);
  return winner;
}

TunedProblem tuned_problem_of(const Json& json) {
  TunedProblem problem{.name = json.at("name")};
  if (!json.at("best").is_null()) problem.best = winner_of(json.at("best"));
  if (!json.at("error").is_null()) json.at("error").get_to(problem.error);
  for (const Json& baseline : json.at("baselines")) {
    problem.baselines.push_back({.name = baseline.at("name"),
                                 .label = baseline.at("label"),
                                 .time_us = baseline.at("time_us"),
                                 .spread_us = baseline.at("spread_us"),
                                 .ties_with_best = baseline.at("ties_with_best")});
  }
  json.at("trials").get_to(problem.trials);
  json.at("notes").get_to(problem.notes);
  return problem;
}

std::optional<double> floor_of(const Json& json) {
  return json.at("floor_us").is_null() ? std::nullopt : std::optional(json.at("floor_us").get<double>());
}

TunedNetwork tuned_network_of(const Json& json) {
  TunedNetwork network{.name = json.at("name"),
                       .batch = json.at("sizes").at("batch"),
                       .time_us = json.at("time_us"),
                       .floor_us = floor_of(json),
                       .launches = json.at("launches"),
                       .error = json.at("error")};
  for (const Json& step : json.at("steps")) {
    network.steps.push_back({.layer = step.at("layer"),
                             .output = step.at("output"),
                             .family = step.at("family"),
                             .time_us = step.at("time_us"),
                             .floor_us = floor_of(step)});
  }
  return network;
}

std::vector<std::string> errors_of(const ProblemCheck& check) {
  std::vector<std::string> errors;
  if (!check.reference_error.empty()) errors.push_back("the reference: " + check.reference_error);
  for (const FamilyCheck& family : check.families) {
    if (family.error.empty()) continue;
    errors.push_back(family.name + ": " + family.error);
    if (!family.compiles.empty()) errors.back() += "\n" + family.compiles.front().message;
  }
  return errors;
}

}  // namespace

Progress public_form(const tilesmith::Progress& progress) {
  return {.problem = progress.problem,
          .number = progress.number,
          .problems = progress.problems,
          .stage = stage_of(progress.stage),
          .trials = progress.trials,
          .resumed = progress.resumed,
          .best_us = progress.best_us,
          .best_family = progress.best_family,
          .seconds_left = progress.seconds_left,
          .problems_done = progress.problems_done,
          .share_done = progress.share_done,
          .run_seconds_left = progress.run_seconds_left};
}

TuneResult public_form(const RunResult& run) {
  const Json summary = tune_summary_json(run);
  TuneResult result{.device = run.device.name,
                    .replayed = run.replayed,
                    .interrupted = run.interrupted,
                    .seconds = run.seconds,
                    .json = json_text(summary, 2)};
  for (const Json& problem : summary.at("problems")) result.problems.push_back(tuned_problem_of(problem));
  for (const Json& network : summary.at("networks")) {
    if (!network.at("time_us").is_null()) result.networks.push_back(tuned_network_of(network));
  }
  return result;
}

CheckResult public_form(const std::vector<ProblemCheck>& checks) {
  const Json summary = check_summary_json(checks);
  CheckResult result{.passed = std::ranges::all_of(checks, &ProblemCheck::passed),
                     .json = json_text(summary, 2)};
  for (std::size_t i = 0; i < checks.size(); ++i) {
    const Json& problem = summary.at("problems").at(i);
    result.problems.push_back({.name = checks[i].name,
                               .candidates = problem.at("candidates"),
                               .compiled = problem.at("compiled"),
                               .compile_failed = problem.at("compile_failed"),
                               .errors = errors_of(checks[i])});
  }
  for (const Json& network : summary.at("networks"))
    result.networks.push_back({.name = network.at("name"), .steps = network.at("steps")});
  return result;
}

}  // namespace tilesmith::api
