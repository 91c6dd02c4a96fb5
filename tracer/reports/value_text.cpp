#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/plural.hpp"
#include "core/base/text.hpp"
#include "reports/profile/advice.hpp"
#include "reports/text_table.hpp"
#include "tracer/reports/value_summary.hpp"

namespace tilesmith::values {
namespace {

std::string text_of(const Json& json) {
  return json.get<std::string>();
}

std::string dot_string(const std::string& text) {
  std::string made = "\"";
  for (const char letter : text) {
    made += letter == '\n'                    ? "\\n"
            : letter == '&'                   ? "&amp;"
            : letter == '"' || letter == '\\' ? std::string{'\\', letter}
                                              : std::string{letter};
  }
  return made + '"';
}

/// From green to red, or grey where nothing was compared.
std::string colour_of(const Json& redundant_share) {
  if (redundant_share.is_null()) return "#8c959f";
  const auto mix = [share = redundant_share.get<double>()](int green, int red) {
    return std::lround(green + share * (red - green));
  };
  return fmt::format("#{:02x}{:02x}{:02x}", mix(0x1a, 0xc4), mix(0x7f, 0x43), mix(0x4b, 0x2b));
}

}  // namespace

std::string findings_text(const Json& values, bool is_brief) {
  constexpr std::size_t kBrief = 10;
  std::uint64_t calls = 0, analysed = 0;
  for (const Json& node : values["nodes"]) {
    if (node["kind"] == "allocation" || node["kind"] == "free") continue;
    calls += node["calls"].get<std::uint64_t>();
    analysed += node["analysed"].get<std::uint64_t>();
  }
  const Json& findings = values["findings"];
  std::string text = fmt::format("\nValues: {}, from {} of {} {}\n", counted(findings.size(), "finding"),
                                 format_count(analysed), format_count(calls), plural(calls, "call"));
  for (const Json& note : values["notes"]) text += fmt::format("note: {}\n", text_of(note));
  for (std::size_t i = 0; i < findings.size(); ++i) {
    if (is_brief && i == kBrief) return text + fmt::format("\n  and {} more\n", findings.size() - i);
    const Json& finding = findings[i];
    text += fmt::format("\n  {}: {} at {} (node {}, object {})\n    {}\n    at stake: {} and {}\n",
                        pattern_text(finding), text_of(finding["operation"]), place_text(finding),
                        finding["node"].dump(), finding["objects"][0].dump(), text_of(finding["evidence"]),
                        format_bytes(finding["bytes"]), format_duration(finding["time_us"]));
    if (finding["known"] == false)
      text += fmt::format("    inferred: it assumes that {}\n", text_of(finding["assumption"]));
    text += fmt::format("    fix: {}\n", text_of(finding["fix"]));
  }
  return text;
}

std::string graph_dot(const Json& values) {
  std::map<int, std::string> patterns, objects;
  for (const Json& finding : values["findings"]) patterns[finding["node"]] += "\n" + pattern_text(finding);
  for (const Json& object : values["objects"]) objects[object["id"]] = object["name"];
  std::string text = "digraph values {\n  node [fontname=sans];\n  edge [fontname=sans, fontsize=10];\n";
  for (const Json& node : values["nodes"]) {
    if (node["kind"] == "free") continue;
    const int id = node["id"];
    const char* shape = node["kind"] == "kernel"       ? "ellipse"
                        : node["kind"] == "allocation" ? "box"
                                                       : "hexagon";
    text += fmt::format("  {} [shape={}, {}label={}];\n", id, shape,
                        patterns.contains(id) ? "color=\"#c4432b\", " : "",
                        dot_string(fmt::format("{}: {}\n{}{}", id, text_of(node["label"]), place_text(node),
                                               patterns.contains(id) ? patterns[id] : "")));
  }
  double largest = 1;
  for (const Json& edge : values["edges"]) largest = std::max<double>(largest, edge["bytes"]);
  for (const Json& edge : values["edges"]) {
    const std::string label = fmt::format("{} object {}\n{}", text_of(edge["kind"]), edge["object"].dump(),
                                          format_bytes(edge["bytes"]));
    text += fmt::format("  {} -> {} [penwidth={:.1f}, color=\"{}\", style={}, label={}, tooltip={}];\n",
                        edge["from"].dump(), edge["to"].dump(),
                        1 + 5 * std::sqrt(edge["bytes"].get<double>() / largest),
                        colour_of(edge["redundant_share"]), edge["inferred"] == true ? "dashed" : "solid",
                        dot_string(label), dot_string(objects[edge["object"]]));
  }
  return text + "}\n";
}

}  // namespace tilesmith::values
