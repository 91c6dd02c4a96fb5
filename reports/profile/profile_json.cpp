#include "reports/profile/profile_json.hpp"

#include <nlohmann/json.hpp>
#include <sstream>

#include "core/base/files.hpp"
#include "core/base/lists.hpp"
#include "core/base/statistics.hpp"
#include "core/gpu/counters/stalls.hpp"
#include "reports/or_null.hpp"
#include "reports/profile/advice.hpp"
#include "reports/profile/diagnosis.hpp"

namespace tilesmith {
namespace {

Json traffic_json(const Traffic& traffic) {
  if (traffic.sectors == 0) return nullptr;
  return {{"efficiency", traffic.efficiency()},
          {"requests", traffic.requests},
          {"sectors", traffic.sectors},
          {"ideal_sectors", traffic.ideal_sectors}};
}

Json exit_json(const EarlyExit& exit) {
  return {{"threads", exit.threads},
          {"warps", exit.warps},
          {"threads_after", exit.threads_after},
          {"warps_after", or_null(exit.warps_after)},
          {"lane_use", exit.warps_after ? Json(lane_use(exit.threads_after, *exit.warps_after)) : Json()}};
}

Json line_json(const SourceLine& line, double all_instructions) {
  const auto ratio = [](std::uint64_t a, std::uint64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  return {{"file", line.file},
          {"line", line.number},
          {"instructions", line.instructions},
          {"share", static_cast<double>(line.instructions) / all_instructions},
          {"lane_use", lane_use(line.threads, line.instructions)},
          {"loads", traffic_json(line.loads)},
          {"stores", traffic_json(line.stores)},
          {"wavefronts_over_ideal",
           line.ideal_wavefronts > 0 ? Json(ratio(line.wavefronts, line.ideal_wavefronts)) : Json()},
          {"exit", line.exit ? exit_json(*line.exit) : Json()},
          {"branch", line.branch ? Json{{"executions", line.branch->executions},
                                        {"diverged", line.branch->diverged},
                                        {"divergence", ratio(line.branch->diverged, line.branch->executions)}}
                                 : Json()}};
}

void add_lines(Json& json, const CandidateProfile& profile) {
  double instructions = 0;
  for (const SourceLine& line : profile.lines) instructions += static_cast<double>(line.instructions);
  Json lines = Json::array(), sources = Json::object();
  for (const SourceLine& line : profile.lines) {
    lines.push_back(line_json(line, instructions));
    const auto file = profile.sources->files.find(line.file);
    if (file == profile.sources->files.end() || sources.contains(line.file)) continue;
    std::istringstream text(file->second);
    for (std::string row; std::getline(text, row);)
      sources[line.file].push_back(row.substr(0, row.find_last_not_of(" \t\r") + 1));
  }
  json["lines"] = std::move(lines);
  json["sources"] = std::move(sources);
}

Json buffer_values_json(const std::vector<BufferValues>& buffers) {
  Json all = Json::array();
  for (const auto& [buffer, is_random, contents] : buffers) {
    all.push_back({{"name", buffer.name},
                   {"type", buffer.type},
                   {"random", is_random},
                   {"narrower_types", contents.narrower_types},
                   {"findings", transformed(contents.patterns, values::finding_json)}});
  }
  return {{"buffers", all}, {"verdict", verdict_on(buffers)}};
}

Json candidate_json(const CandidateProfile& profile, const ProblemProfile& problem,
                    const DeviceInfo& device) {
  Json json = profile.candidate;
  json.update({{"label", profile.candidate.text()},
               {"time_us", median(profile.samples_us)},
               {"spread_us", spread(profile.samples_us)},
               {"cache", profile.cache},
               {"metrics", Json::object()},
               {"missing", Json::object()},
               {"stalls", Json::object()},
               {"findings", Json::array()}});
  for (const Launch& launch : profile.plan.launches)
    json["launches"].push_back({{"entry", launch.entry}, {"grid", launch.grid}, {"block", launch.block}});
  for (const std::string& name : metric_names()) {
    const auto reading = profile.metrics.find(name);
    if (reading == profile.metrics.end()) continue;
    json["metrics"][name] = or_null(reading->second.value);
    if (!reading->second.value) json["missing"][name] = reading->second.reason;
  }
  for (const auto& [reason, share] : stalls_in(profile.metrics)) json["stalls"][reason->name] = share;
  std::vector<Finding> findings = diagnose(profile, problem, device);
  std::ranges::move(diagnose_lines(profile.lines), std::back_inserter(findings));
  for (const auto& [what, next, where] : findings)
    json["findings"].push_back({{"what", what}, {"next", or_null(next)}, {"where", or_null(where)}});
  add_lines(json, profile);
  if (!profile.buffers.empty()) json["values"] = buffer_values_json(profile.buffers);
  return json;
}

}  // namespace

Json profile_json(const Profiles& profiles) {
  Json problems = Json::array();
  for (const ProblemProfile& problem : profiles.problems) {
    const std::vector<CandidateProfile>& profiled = problem.candidates;
    Json candidates = Json::array();
    for (const CandidateProfile& profile : profiled)
      candidates.push_back(candidate_json(profile, problem, profiles.device));
    problems.push_back(
        {{"name", problem.name},
         {"roofline_us", or_null(problem.roofline_us)},
         {"candidates", std::move(candidates)},
         {"contrast", profiled.size() == 2 ? Json(contrast(profiled[0], profiled[1])) : Json()},
         {"error", or_null(problem.error)}});
  }
  return {{"device", profiles.device.name}, {"problems", std::move(problems)}};
}

KeptProfiles kept_profiles(const std::filesystem::path& run) {
  KeptProfiles kept;
  try {
    const Json file = Json::parse(read_file(run / kProfilesFile).value_or(""));
    for (const Json& problem : file.at("problems"))
      kept[{problem.at("name"), problem.at("fingerprint")}] = problem;
  } catch (const Json::exception&) {
    kept.clear();
  }
  return kept;
}

std::string format_kept_profiles(const Profiles& profiles, const std::filesystem::path& run) {
  std::map<std::string, Json> latest;
  for (auto& [key, problem] : kept_profiles(run)) latest[key.first] = std::move(problem);
  Json made = profile_json(profiles);
  for (std::size_t i = 0; i < profiles.problems.size(); ++i) {
    const ProblemProfile& problem = profiles.problems[i];
    if (!problem.error.empty()) continue;
    Json& json = latest[problem.name] = std::move(made["problems"][i]);
    json.update({{"fingerprint", problem.fingerprint}, {"device", profiles.device.name}});
  }
  Json problems = Json::array();
  for (auto& [name, problem] : latest) problems.push_back(std::move(problem));
  return json_text({{"problems", std::move(problems)}});
}

}  // namespace tilesmith
