#include "reports/html/report_data.hpp"

#include <nlohmann/json.hpp>
#include <set>

#include "core/base/text.hpp"
#include "reports/network_summary.hpp"
#include "reports/or_null.hpp"
#include "reports/tune_summary.hpp"

namespace tilesmith {
namespace {

/// The first failure of each status has room for a compiler's whole message.
constexpr std::size_t kLongMessage = 4000, kShortMessage = 200;

/// Those that a trial which passed has a value for, but for the time.
std::set<std::string> measured_metrics(const std::vector<Trial>& trials) {
  std::set<std::string> names;
  for (const Trial& trial : trials) {
    for (const auto& [name, reading] : trial.metrics) {
      if (trial.status == Status::ok && reading.value && name != kTimeMetric) names.insert(name);
    }
  }
  return names;
}

/// A row is [the place of its family, status, time, parameter values, metrics, message].
void add_trials(Json& json, const std::vector<Trial>& trials) {
  const std::set<std::string> metrics = measured_metrics(trials);
  std::map<std::pair<std::string, std::vector<std::string>>, std::size_t> places;
  std::set<Status> seen;
  Json families = Json::array(), rows = Json::array();
  for (const Trial& trial : trials) {
    const Candidate& candidate = trial.candidate;
    const auto [place, is_new] = places.try_emplace({candidate.family, candidate.names}, places.size());
    if (is_new) families.push_back({{"name", candidate.family}, {"params", candidate.names}});
    Json readings = Json::array();
    for (const std::string& name : metrics) readings.push_back(or_null(value_of(trial.metrics, name)));
    const std::size_t room = seen.insert(trial.status).second ? kLongMessage : kShortMessage;
    rows.push_back(Json::array({place->second, trial.status, or_null(value_of(trial.metrics, kTimeMetric)),
                                candidate.values, std::move(readings), shorten(trial.message, room)}));
  }
  json["metrics"] = metrics;
  json["families"] = std::move(families);
  json["rows"] = std::move(rows);
}

Json result_data(const ProblemResult& result) {
  Json json = problem_json(result);
  json.update({{"finished", true},
               {"in_network", result.is_in_network},
               {"candidates", result.candidates},
               {"objective_metrics", result.objective_metrics},
               {"flops", result.flops},
               {"bytes", result.bytes},
               {"peak_flops", result.peak_flops},
               {"peak_bytes", result.device.bytes_per_second}});
  if (result.network) json["network"] = network_json(result);
  return json;
}

}  // namespace

Json report_data(const std::vector<RunProblem>& problems) {
  Json all = Json::array();
  for (const auto& [run, name, trials, origin, result, profile] : problems) {
    Json json = result ? result_data(*result) : Json{{"name", name}};
    json["run"] = run;
    json["sizes"] = origin && !origin->sizes.empty() ? Json::parse(origin->sizes) : Json::object();
    if (origin)
      json.update(
          {{"device", origin->device.name}, {"compiler", origin->compiler}, {"replayed", origin->replayed}});
    if (profile) json["profile"] = *profile;
    add_trials(json, trials);
    all.push_back(std::move(json));
  }
  return {{"problems", std::move(all)}};
}

}  // namespace tilesmith
