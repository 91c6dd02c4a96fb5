#include "reports/import_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {

std::string import_summary_text(const Json& summary, bool all) {
  std::vector<std::vector<std::string>> rows{{"Node", "Operator", "Is", "In layer", "As, or because"}};
  std::map<std::string, std::map<std::string, int>> left_by_reason;
  std::map<std::string, int> counts;
  for (const Json& node : summary["nodes"]) {
    const std::string op = printable(node["op"]), status = node["status"], reason = printable(node["reason"]);
    ++counts[status];
    if (all || status != "left alone" || op == "Conv" || op == "Gemm" || op == "MatMul") {
      rows.push_back({printable(node["name"]), op, status,
                      fmt::format("{}", fmt::join(node["layers"].get<std::vector<std::string>>(), ", ")),
                      reason});
    } else {
      ++left_by_reason[reason][op];
    }
  }
  std::string text = format_table(rows, "<<<<<");
  for (const auto& [reason, ops] : left_by_reason) {
    std::vector<std::string> parts;
    for (const auto& [op, count] : ops) parts.push_back(fmt::format("{} {}", count, op));
    text += fmt::format("\nLeft alone, as {}:\n  {}\n", reason, fmt::join(parts, ", "));
  }
  text += '\n';
  for (const Json& note : summary["notes"]) text += fmt::format("note: {}\n", printable(note));
  const auto so_many = [&](const char* status) { return counted(counts[status], "is", "are"); };
  const std::size_t layers = summary["layers"].size();
  return text + fmt::format("Of {}, {} tuned as {}, {} fused into {}, and {} left alone.\n",
                            counted(summary["nodes"].size(), "node"), so_many("tuned"),
                            counted(layers, "layer"), so_many("fused"), plural(layers, "it", "those"),
                            so_many("left alone"));
}

std::string network_summary_text(const Json& summary) {
  const Json& network = summary["network"];
  std::map<std::string, Json> layers;
  for (const Json& layer : summary["layers"]) layers[layer["name"]] = layer;
  std::map<std::string, std::pair<int, std::set<std::string>>> by_plugin;
  for (const char* list : {"steps", "fused"}) {
    for (const Json& step : network.value(list, Json::array())) {
      const std::string plugin = layers.at(step["layer"])["plugin"];
      auto& [steps, names] = by_plugin[step.contains("replaces") ? plugin + " (fused)" : plugin];
      ++steps;
      names.insert(step["layer"]);
    }
  }
  std::vector<std::vector<std::string>> rows{{"Plugin", "Steps", "Layers"}};
  for (const auto& [plugin, uses] : by_plugin)
    rows.push_back({plugin, std::to_string(uses.first), std::to_string(uses.second.size())});
  std::string text = format_table(rows, "<>>") + '\n';
  for (const auto& [list, kind] : {std::pair{"inputs", "Input"}, {"cache", "Cache"}, {"outputs", "Output"}}) {
    for (const Json& port : network.value(list, Json::array())) {
      const std::string name = port;
      text += fmt::format("{} {}: [batch", kind, name);
      for (const Json& side : network["shapes"][name])
        text += ", " + (side.is_string() ? side.get<std::string>() : side.dump());
      text += "]\n";
    }
  }
  for (const Json& note : summary["notes"]) text += fmt::format("note: {}\n", printable(note));
  return text +
         fmt::format("The network runs the whole model in {}.\n", counted(network["steps"].size(), "step"));
}

}  // namespace tilesmith
