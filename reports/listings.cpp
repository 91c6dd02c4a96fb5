#include "reports/listings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "core/gpu/counters/metrics.hpp"
#include "core/kernel/reading/document.hpp"
#include "reports/or_null.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

std::vector<std::string> key_row(const Field& key) {
  const auto choices = transformed(key.items_of("choices"), &Field::as_string);
  const auto fallback = key.find("default");
  return {key.at("name").as_string(),
          !fallback                    ? "required"
          : fallback->json().is_null() ? "optional"
                                       : "= " + json_text(fallback->json()),
          fmt::format(
              "{} ({})", key.string_or("help", ""),
              choices.empty() ? key.at("type").as_string() : fmt::format("{}", fmt::join(choices, ", ")))};
}

Json availability(const std::string& obstacle) {
  return {{"available", obstacle.empty()}, {"reason", or_null(obstacle)}};
}

std::string yes_or_why_not(const std::string& obstacle, const std::string& yes) {
  return obstacle.empty() ? yes : "unavailable: " + obstacle;
}

}  // namespace

std::vector<std::string> plugin_faults(const Catalog& catalog, const StrategyRegistry& strategies) {
  std::vector<std::string> faults = catalog.faults();
  faults.insert(faults.end(), strategies.faults().begin(), strategies.faults().end());
  return faults;
}

Json plugins_json(const Catalog& catalog, const StrategyRegistry& strategies) {
  Json plugins = Json::array();
  for (const CatalogEntry& plugin : catalog.entries()) {
    Json families = Json::array();
    for (const auto& [name, params] : survey_families(plugin)) {
      Json values = Json::object();
      for (const Parameter& param : params) values[param.name] = param.values;
      families.push_back({{"name", name}, {"params", values}});
    }
    plugins.push_back({{"name", plugin.name},
                       {"help", Field(*plugin.manifest).string_or("help", "")},
                       {"file", plugin.plugin.file().string()},
                       {"keys", plugin.manifest->root.value("keys", Json::array())},
                       {"families", families},
                       {"baselines", plugin.baselines}});
  }
  return {{"plugins", plugins},
          {"strategies", strategies.names()},
          {"errors", plugin_faults(catalog, strategies)}};
}

std::string plugins_text(const Catalog& catalog, const StrategyRegistry& strategies) {
  std::string text;
  for (const CatalogEntry& plugin : catalog.entries()) {
    text += fmt::format("{}: {}\n  file: {}\n  baselines: {}\n  keys:\n", plugin.name,
                        Field(*plugin.manifest).string_or("help", ""), plugin.plugin.file().string(),
                        fmt::join(plugin.baselines, ", "));
    auto rows = transformed(plugin.keys, key_row);
    text += format_table(rows, "<<<", "    ");
    for (const auto& [name, params] : survey_families(plugin)) {
      rows.clear();
      for (const Parameter& param : params)
        rows.push_back({param.name, shorten(json_text(param.values), 100)});
      text += fmt::format("  family {}:\n{}", name, format_table(rows, "<<", "    "));
    }
    text += "\n";
  }
  return text +
         "Which families fit, and which values they offer, depends on the problem: see `tilesmith check`.\n" +
         fmt::format("strategies: {}\n", fmt::join(strategies.names(), ", "));
}

Json machine_json(const MachineSurvey& survey) {
  Json devices = Json::array(), baselines = Json::array();
  for (const auto& [info, counter_obstacle, energy_obstacle] : survey.gpus) {
    devices.push_back(info);
    devices.back().update(
        {{"counters", availability(counter_obstacle)}, {"energy", availability(energy_obstacle)}});
  }
  for (const auto& [name, version, obstacle] : survey.baselines) {
    baselines.push_back({{"name", name}, {"version", version}});
    baselines.back().update(availability(obstacle));
  }
  return {{"devices", devices},
          {"gpu", availability(survey.gpu_obstacle)},
          {"compiler", survey.compiler},
          {"baselines", baselines}};
}

std::string machine_text(const MachineSurvey& survey) {
  std::string text = survey.gpus.empty() ? fmt::format("No GPU: {}\n", survey.gpu_obstacle) : "";
  for (std::size_t i = 0; i < survey.gpus.size(); ++i) {
    const auto& [info, counter_obstacle, energy_obstacle] = survey.gpus[i];
    text += fmt::format(
        "GPU {}: {} ({}, {} SMs, {}, {} of L2)\n  counters: {}\n  energy: {}\n", i, info.name, info.target,
        info.sms, format_bytes(static_cast<double>(info.memory_bytes)),
        format_bytes(static_cast<double>(info.l2_bytes)),
        yes_or_why_not(counter_obstacle, fmt::format("{}", fmt::join(counter_metric_names(), ", "))),
        yes_or_why_not(energy_obstacle, fmt::format("{}", fmt::join(energy_metric_names(), ", "))));
  }
  text += fmt::format("Compiler: {}\n", survey.compiler);
  for (const auto& [name, version, obstacle] : survey.baselines)
    text += fmt::format("Baseline {}: {}\n", name, yes_or_why_not(obstacle, version));
  return text;
}

std::string cache_text(const Json& summary) {
  const auto amount = [](const Json& usage) {
    return fmt::format("{} ({})", format_count(usage.at("entries")), format_bytes(usage.at("bytes")));
  };
  std::vector<std::vector<std::string>> rows{
      {"Folder", summary.at("folder").get<std::string>()},
      {"Compiled kernels", amount(summary)},
      {"Cap", format_bytes(summary.at("cap_bytes"))},
      {"Remembered winners", summary.at("winners_folder").get<std::string>()}};
  if (summary.contains("removed")) rows.push_back({"Removed", amount(summary["removed"])});
  return format_table(rows, "<<");
}

}  // namespace tilesmith
