#include <fmt/format.h>

#include <cmath>

#include "core/base/statistics.hpp"
#include "core/config/layer.hpp"
#include "core/config/toml.hpp"
#include "reports/run_files.hpp"
#include "search/loop/problem_tuner.hpp"
#include "search/space/space.hpp"

namespace tilesmith {
namespace {

double six_digits(double value) {
  return std::stod(fmt::format("{:.6g}", value));
}

Json result_table(const ProblemResult& result) {
  const Placing& winner = result.finalists.front();
  Json table{{"time_us", six_digits(winner.time_us())}, {"spread_us", six_digits(spread(winner.samples_us))}};
  if (!winner.cache.empty()) table["cache"] = winner.cache;
  if (winner.plan) table["packs_weights"] = winner.packs_weights();
  if (const auto speedup = result.speedup()) {
    table["baseline"] = result.baselines.front().name;
    table["baseline_us"] = six_digits(result.baselines.front().time_us());
    table["speedup"] = six_digits(*speedup);
  }
  if (result.limit) {
    table["copy_us"] = six_digits(result.limit->copy_us);
    table["compute_us"] = six_digits(result.limit->compute_us);
  }
  if (result.timeline) {
    if (result.timeline->floor_us) table["floor_us"] = six_digits(*result.timeline->floor_us);
    table["launches"] = result.timeline->launches;
    table["error"] = six_digits(result.timeline->error);
  }
  table["checked_against"] = result.evidence;
  table["device"] = result.device.name;
  table["compiler"] = result.compiler;
  table["replayed"] = result.replayed;
  for (const std::string& note : result.notes) {
    if (note.starts_with(kWarningNote))
      table["warnings"].push_back(note.substr(std::string_view(kWarningNote).size()));
  }
  for (const auto& [name, reading] : winner.metrics) {
    if (name == kTimeMetric) continue;
    if (reading.value) {
      table["metrics"][name] = six_digits(*reading.value);
    } else {
      table["missing"][name] = reading.reason;
    }
  }
  return table;
}

Json pinned_params(const Candidate& winner) {
  Json params = Json::object();
  for (std::size_t i = 0; i < winner.names.size(); ++i) {
    const Value& value = winner.values[i];
    // In a plain list, a lone 2.0 would be read back as the integer 2.
    const bool whole_float = value.is_float() && std::trunc(value.as_number()) == value.as_number();
    params[winner.names[i]] = whole_float ? Json("[" + value.repr() + "]") : Json::array({value});
  }
  return params;
}

void pin(Json& table, const Problem& problem, const ProblemResult& result) {
  const Candidate& winner = *result.finalists.front().candidate;
  if (!problem.is_own_kernel()) {
    table["families"] = Json::array({winner.family});
  } else {
    // The reference takes open parameters from the first candidate, which must not become the winner itself.
    const Description& family = problem.families.front();
    if (table.contains("reference"))
      table["reference"]["params"] = make_candidate(family, Space(problem).reference_values()).params();
    if (family.default_params) table["default"] = make_candidate(family, *family.default_params).params();
    if (family.portable) table["portable"] = make_candidate(family, *family.portable).params();
    if (family.fallback) table["fallback"] = make_candidate(family, *family.fallback).params();
  }
  table["params"] = pinned_params(winner);
  table["result"] = result_table(result);
  const Description& won = *problem.find_family(winner.family);
  if (problem.layer) {
    table["result"]["precision"] = won.precision;
    table["result"]["described_for"] = described_for(Json::parse(problem.table), result.device);
  }
  if (!problem.is_composite()) table["result"]["deterministic"] = won.deterministic;
}

/// Also takes tables and lists of paths.
void rebase_path(Json& path, const std::filesystem::path& from, const std::filesystem::path& to) {
  if (path.is_structured()) {
    for (Json& part : path) rebase_path(part, from, to);
    return;
  }
  const std::filesystem::path written = path.get<std::string>();
  if (written.is_relative())
    path = std::filesystem::relative(std::filesystem::absolute(from / written), std::filesystem::absolute(to))
               .string();
}

void rebase_paths(Json& table, const std::filesystem::path& from, const std::filesystem::path& to) {
  const auto rebase = [&](Json& path) { rebase_path(path, from, to); };
  if (table.contains("source")) rebase(table["source"]);
  if (table.contains("weights")) rebase(table["weights"]);
  if (table.contains("include_dirs")) rebase(table["include_dirs"]);
  if (table.contains("args")) {
    for (Json& arg : table["args"]) {
      for (const char* key : {"file", "expected"}) {
        if (!arg.contains(key)) continue;
        if (arg[key].is_string()) rebase(arg[key]);
        if (arg[key].contains("raw")) rebase(arg[key]["raw"]);
      }
    }
  }
  if (table.contains("reference")) rebase_paths(table["reference"], from, to);
}

}  // namespace

std::string format_best_toml(const Config& config, const std::vector<Problem>& problems,
                             const std::vector<ProblemResult>& results, const std::filesystem::path& folder) {
  std::map<std::string, const ProblemResult*> won;
  for (const ProblemResult& result : results) {
    if (!result.finalists.empty()) won[result.name] = &result;
  }
  Json root{{"format", kConfigFormat}};
  if (config.root().contains("search")) root["search"] = config.root()["search"];
  for (const Problem& problem : problems) {
    Json table = Json::parse(problem.table);
    table.erase("result");
    if (won.contains(problem.name)) pin(table, problem, *won[problem.name]);
    if (!problem.layer) {
      rebase_paths(table, config.file().parent_path(), folder);
    } else if (!problem.families.front().inputs.empty() || !problem.further_files.empty()) {
      rebase_path(table["files"], config.file().parent_path(), folder);
    }
    root[problem.kind()].push_back(std::move(table));
  }
  const bool replayed = !results.empty() && results.front().replayed;
  return fmt::format(
      "# Written by `tilesmith tune`: its config, with each tuned problem pinned to its winner.\n{}{}",
      replayed ? "# These results were replayed from a recording, not measured on this machine.\n" : "",
      format_toml(root));
}

}  // namespace tilesmith
