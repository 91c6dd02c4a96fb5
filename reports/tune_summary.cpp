#include "reports/tune_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"
#include "core/base/plural.hpp"
#include "core/base/statistics.hpp"
#include "core/config/pipeline.hpp"
#include "core/gpu/counters/bottleneck.hpp"
#include "reports/network_summary.hpp"
#include "reports/or_null.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

std::vector<std::string> summary_row(const ProblemResult& result) {
  if (result.finalists.empty()) return {result.name, "none"};
  const Placing& winner = result.finalists.front();
  std::vector<std::string> row{result.name, winner.name, format_time(winner.time_us()), "-", "-", "-", "-"};
  if (const auto speedup = result.speedup()) {
    const Placing& baseline = result.baselines.front();
    row[3] = baseline.name;
    row[4] = format_time(baseline.time_us());
    row[5] = result.ties_with_winner(baseline) ? "tie" : fmt::format("{:.2f}x", *speedup);
  }
  if (const auto share = result.roofline_share()) row[6] = fmt::format("{:.0f}%", 100 * *share);
  return row;
}

std::string winner_details(const ProblemResult& result) {
  const Placing& winner = result.finalists.front();
  std::vector<std::string> facts{
      fmt::format("spread {:.1f}%", 100 * spread(winner.samples_us) / winner.time_us())};
  if (!winner.cache.empty()) facts.push_back(winner.cache + " cache");
  if (const auto serial = winner.metrics.find(kSerialTimeMetric); serial != winner.metrics.end())
    facts.push_back(format_time(serial->second.value.value_or(0)) + " without overlapping the run before");
  for (const char* name : {"occupancy", "load_efficiency", "store_efficiency", "divergence"}) {
    if (const auto value = value_of(winner.metrics, name))
      facts.push_back(fmt::format("{} {:.3f}", name, *value));
  }
  if (const auto limit = find_bottleneck(winner.metrics))
    facts.push_back(fmt::format("limited by {} ({} {:.2f})", limit->name, limit->metric, limit->value));
  const auto ties = std::count_if(result.finalists.begin() + 1, result.finalists.end(),
                                  [&](const Placing& other) { return result.ties_with_winner(other); });
  if (ties > 0) facts.push_back(fmt::format("tied with {} more", ties));
  return fmt::format("  {}\n  {}\n{}", winner.candidate->text(), fmt::join(facts, ", "),
                     winner.packs_weights() ? "  its weights are packed once, outside the timer\n" : "");
}

std::string limit_details(const ProblemResult& result) {
  if (!result.limit) return {};
  std::string text =
      fmt::format("  its limit is the slower of the copies alone, {}, and the layers alone, {}\n",
                  format_time(result.limit->copy_us), format_time(result.limit->compute_us));
  const auto add = [&](const std::string& name, double time_us) {
    text += fmt::format("    {:<16}{:>10}{:>5.0f}% of the limit\n", name, format_time(time_us),
                        100 * result.limit->time_us() / time_us);
  };
  for (const Placing& baseline : result.baselines) add(baseline.name, baseline.time_us());
  for (const char* family : kPipelineFamilies) {
    if (result.family_times_us.contains(family)) add(family, result.family_times_us.at(family));
  }
  return text;
}

std::string energy_text(const Placing& placing) {
  const std::optional<double> joules = value_of(placing.metrics, kEnergyMetric);
  return joules ? fmt::format(", {:.4g} mJ", 1e3 * *joules) : "";
}

std::string notes_text(const ProblemResult& result) {
  std::string text;
  for (const std::string& note : result.notes) text += fmt::format("  note: {}\n", hanging(note, "    "));
  return text;
}

std::string network_details(const ProblemResult& result) {
  return (result.timeline ? network_text(result)
                          : fmt::format("{}: no winner: {}\n", result.name, hanging(result.error, "    "))) +
         notes_text(result);
}

/// Whether a layer of a network has something to tell that the network's own lines do not.
bool needs_attention(const ProblemResult& result) {
  return result.finalists.empty() || contains(result.failures, Status::wrong, &FailureGroup::status);
}

std::string problem_details(const ProblemResult& result) {
  std::string text = fmt::format("{}: {} ok", result.name, result.ok_trials);
  for (const FailureGroup& group : result.failures)
    text += fmt::format(", {} {}", group.count, name_of(group.status));
  text += fmt::format(" of {}{:.0f} {}candidates\n", result.candidates_at_least ? "at least " : "",
                      result.candidates, result.replayed ? "recorded " : "");
  text += result.finalists.empty() ? fmt::format("  no winner: {}\n", hanging(result.error, "    "))
                                   : winner_details(result) + limit_details(result);
  for (const FailureGroup& group : result.failures) {
    const bool routine = group.status == Status::pruned || group.status == Status::rejected;
    if (routine && !result.finalists.empty()) continue;
    text += fmt::format("  {}, for example {}\n", name_of(group.status), hanging(group.example, "    "));
  }
  for (const Placing& placing : result.front) {
    text += fmt::format("  on the Pareto front: {} ({}{})\n", placing.candidate->text(),
                        format_time(placing.time_us()), energy_text(placing));
  }
  return text + notes_text(result);
}

std::string shares_table(const std::vector<Share>& shares) {
  if (shares.empty()) return {};
  std::vector<std::vector<std::string>> rows{{"Rank", "Host", "GPU", "Trials"}};
  for (const auto& [rank, host, device, trials] : shares)
    rows.push_back(
        {std::to_string(rank), host, device ? std::to_string(*device) : "-", std::to_string(trials)});
  return format_table(rows, "><>>") + '\n';
}

std::string time_breakdown(const RunResult& run) {
  constexpr double kLeastShownS = 0.05;
  if (run.replayed) return {};
  std::vector<std::string> parts;
  for (const auto& [activity, seconds] : run.usage.gpu_s) {
    if (seconds < kLeastShownS) continue;
    parts.push_back(fmt::format(
        "{} {:.1f} s", activity == Activity::waiting ? "waiting for other processes" : name_of(activity),
        seconds));
  }
  const double all_cores_s = run.seconds * static_cast<double>(run.usage.compilers);
  return fmt::format(
      "\nWhere the {:.1f} s went:\n  starting: {:.1f} s\n  compiling: {:.1f} s in {}, which {} {} busy\n  "
      "the GPU: {}\n",
      run.seconds, run.starting_s, run.usage.compile_s, counted(run.usage.compilers, "process", "processes"),
      plural(run.usage.compilers, "was", "were"), percent(run.usage.compile_s / all_cores_s, 0),
      fmt::join(parts.empty() ? std::vector<std::string>{"idle"} : parts, ", "));
}

Json time_json(const RunResult& run) {
  Json gpu = Json::object();
  for (const std::string& name : all_names<Activity>()) gpu[name] = 0.0;
  for (const auto& [activity, seconds] : run.usage.gpu_s) gpu[name_of(activity)] = seconds;
  return {{"starting_s", run.starting_s},
          {"compile_s", run.usage.compile_s},
          {"compilers", run.usage.compilers},
          {"gpu_s", gpu}};
}

Json placing_json(const ProblemResult& result, const Placing& placing, bool is_baseline) {
  Json json = is_baseline ? Json{{"name", placing.name}, {"label", placing.label}} : Json(*placing.candidate);
  json["time_us"] = placing.time_us();
  json["spread_us"] = spread(placing.samples_us);
  json["cache"] = or_null(placing.cache);
  json["ties_with_best"] = result.ties_with_winner(placing);
  if (is_baseline) return json;
  json["packs_weights"] = placing.plan ? Json(placing.packs_weights()) : Json();
  const auto limit = find_bottleneck(placing.metrics);
  json["bottleneck"] = limit ? Json(limit->name) : Json();
  json["metrics"] = Json::object();
  json["missing"] = Json::object();
  Metrics metrics = placing.metrics;
  for (const std::string& name : metric_names())
    metrics.try_emplace(name, Reading{.reason = "it was not asked for"});
  for (const auto& [name, reading] : metrics) {
    json["metrics"][name] = or_null(reading.value);
    if (!reading.value) json["missing"][name] = reading.reason;
  }
  return json;
}

Json fallback_json(const std::optional<Placing>& fallback) {
  if (!fallback) return nullptr;
  Json json = *fallback->candidate;
  json["time_us"] = fallback->samples_us.empty() ? Json() : Json(fallback->time_us());
  return json;
}

}  // namespace

Json problem_json(const ProblemResult& result) {
  const auto list = [&result](const std::vector<Placing>& placings, bool are_baselines) {
    return transformed(placings,
                       [&](const Placing& one) { return placing_json(result, one, are_baselines); });
  };
  Json trials = Json::object(), examples = Json::object();
  for (const std::string& status : all_names<Status>()) trials[status] = 0;
  trials[name_of(Status::ok)] = result.ok_trials;
  for (const FailureGroup& group : result.failures) {
    trials[name_of(group.status)] = group.count;
    examples[name_of(group.status)] = group.example;
  }
  const Json finalists = list(result.finalists, false);
  return {{"name", result.name},
          {"trials", trials},
          {"best", finalists.empty() ? Json() : finalists.front()},
          {"baselines", list(result.baselines, true)},
          {"fallback", fallback_json(result.fallback)},
          {"checked_against", result.evidence},
          {"speedup", or_null(result.speedup())},
          {"roofline_share", or_null(result.roofline_share())},
          {"flops", result.flops},
          {"limit", result.limit ? Json(*result.limit) : Json()},
          {"finalists", finalists},
          {"pareto_front", list(result.front, false)},
          {"failure_examples", examples},
          {"notes", result.notes},
          {"error", or_null(result.error)}};
}

std::string tune_summary_text(const RunResult& run) {
  if (run.problems.empty()) return {};
  std::string text;
  std::vector<std::vector<std::string>> rows{
      {"Problem", "Winner", "Time", "Baseline", "Time", "Speed-up", "Roofline"}};
  const bool folds = folds_parts(run.problems);
  std::size_t folded = 0;
  for (const ProblemResult& result : run.problems) {
    if (!result.network) continue;
    text += network_details(result);
    rows.push_back(summary_row(result));
  }
  for (const ProblemResult& result : run.problems) {
    if (result.network) continue;
    if (folds && result.is_in_network && !needs_attention(result)) {
      ++folded;
      continue;
    }
    text += problem_details(result);
    rows.push_back(summary_row(result));
  }
  if (folded > 0)
    text += fmt::format("The {} of the networks' layers {} in report.html and in --json.\n",
                        counted(folded, "problem"), plural(folded, "is", "are"));
  const std::string heading =
      run.replayed
          ? fmt::format("Replayed from a recording made on {}; nothing ran on a GPU.", run.device.name)
          : fmt::format("Tuned on {} in {:.0f} s.", run.device.name, run.seconds);
  return fmt::format("{}\n{}{}\n{}{}", text, shares_table(run.shares), heading, format_table(rows, "<<><>>>"),
                     time_breakdown(run));
}

Json tune_summary_json(const RunResult& run) {
  const Json problems = transformed(run.problems, problem_json);
  Json shares = Json::array(), networks = Json::array();
  for (const ProblemResult& result : run.problems) {
    if (result.network) networks.push_back(network_json(result));
  }
  for (const auto& [rank, host, device, trials] : run.shares)
    shares.push_back({{"rank", rank}, {"host", host}, {"device", or_null(device)}, {"trials", trials}});
  return {{"device", run.device.name}, {"replayed", run.replayed}, {"interrupted", run.interrupted},
          {"seconds", run.seconds},    {"time", time_json(run)},   {"shares", shares},
          {"networks", networks},      {"problems", problems}};
}

}  // namespace tilesmith
