#include "tracer/reports/summary_text.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/erase.hpp>
#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "reports/text_table.hpp"
#include "tracer/reports/tables.hpp"
#include "tracer/reports/value_summary.hpp"

namespace tilesmith::trace {
namespace {

constexpr std::array kTimeColumns{"mean_us", "median_us", "min_us", "max_us", "stddev_us"};
constexpr std::array kCsvColumns{"share",  "total_us",  "count", "mean_us",  "median_us", "min_us",
                                 "max_us", "stddev_us", "bytes", "gb_per_s", "faults",    "in_top_90"};

/// A program's own text must not steer the terminal.
std::string one_line(const Json& text) {
  auto line = text.get<std::string>();
  std::ranges::replace_if(
      line, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  return line;
}

std::vector<std::string> table_row(const Json& row, const TableSpec& table, bool brief) {
  std::vector<std::string> cells{fmt::format("{:.1f}%", 100 * row["share"].get<double>()),
                                 format_duration(row["total_us"]), format_count(row["count"])};
  for (const char* column : kTimeColumns) cells.push_back(format_duration(row[column]));
  if (row.contains("bytes")) {
    cells.push_back(brief ? format_bytes(row["bytes"]) : format_count(row["bytes"]));
    cells.push_back(row["gb_per_s"].is_null() ? "-" : fmt::format("{:.1f}", row["gb_per_s"].get<double>()));
  } else if (table.amount != nullptr) {
    cells.push_back(format_count(row[table.amount]));
  }
  const std::string name = one_line(row["name"]);
  cells.push_back(brief ? shorten(name.substr(name.starts_with("void ") ? 5 : 0), 70) : name);
  return cells;
}

std::string table_text(const Json& rows, const TableSpec& table, bool brief) {
  if (rows.empty()) return {};
  const auto top = std::ranges::count_if(rows, [](const Json& row) { return row["in_top_90"].get<bool>(); });
  const std::size_t shown = std::min(rows.size(), brief ? std::clamp<std::size_t>(top, 6, 15) : SIZE_MAX);
  std::vector<std::vector<std::string>> cells{
      {"Share", "Total", "Count", "Mean", "Median", "Min", "Max", "Std dev"}};
  if (table.amount != nullptr) cells[0].emplace_back(rows[0].contains("bytes") ? "Bytes" : "Faults");
  if (rows[0].contains("bytes")) cells[0].emplace_back("GB/s");
  const std::string alignment = std::string(cells[0].size(), '>') + '<';
  cells[0].emplace_back("Name");
  for (std::size_t i = 0; i < shown; ++i) cells.push_back(table_row(rows[i], table, brief));
  return fmt::format(
      "\n{}{}\n{}{}", table.title,
      rows.size() > 1 && top > 0 ? fmt::format(": 90% of the time is in {} of {}", top, rows.size()) : "",
      format_table(cells, alignment, "  "),
      shown < rows.size() ? fmt::format("  and {} more\n", rows.size() - shown) : "");
}

std::string library_text(const Json& rows, bool brief) {
  if (rows.empty()) return {};
  const std::size_t shown = std::min<std::size_t>(rows.size(), brief ? 10 : SIZE_MAX);
  std::vector<std::vector<std::string>> cells{
      {"Share", "On the GPU", "Count", "Mean", "On the host", "Call"}};
  for (std::size_t i = 0; i < shown; ++i) {
    const Json& row = rows[i];
    cells.push_back({fmt::format("{:.1f}%", 100 * row["share"].get<double>()),
                     format_duration(row["total_us"]), format_count(row["count"]),
                     format_duration(row["mean_us"]), format_duration(row["host_us"]),
                     one_line(row["name"])});
    if (brief) continue;
    for (const Json& kernel : row["kernels"])
      cells.push_back({"", format_duration(kernel["total_us"]), format_count(kernel["count"]), "", "",
                       "  " + one_line(kernel["name"])});
  }
  return fmt::format("\nLibrary calls\n{}{}", format_table(cells, ">>>>><", "  "),
                     shown < rows.size() ? fmt::format("  and {} more\n", rows.size() - shown) : "");
}

std::string gaps_text(const Json& gpu, bool brief) {
  const Json gaps = gpu.value("longest_gaps", Json::array());
  if (gaps.empty()) return {};
  const auto function_text = [brief](const Json& frame) {
    return fmt::format("{} at {}",
                       shorten(boost::erase_all_copy(one_line(frame["function"]), "(anonymous namespace)::"),
                               brief ? 60 : 200),
                       one_line(frame["place"]));
  };
  std::vector<std::vector<std::string>> cells{{"Idle", "From", "Host function"}};
  for (std::size_t i = 0; i < std::min<std::size_t>(gaps.size(), brief ? 8 : SIZE_MAX); ++i) {
    const Json& gap = gaps[i];
    std::string cause = gap["function"].is_null() ? "(no sample)" : function_text(gap);
    const Json callers = gap.value("callers", Json::array());
    for (std::size_t j = 0; j < std::min<std::size_t>(callers.size(), brief ? 1 : 4); ++j)
      cause += ", from " + function_text(callers[j]);
    cells.push_back({format_duration(gap["duration_us"]), format_duration(gap["start_us"]), cause});
  }
  return "  Its longest idle gaps:\n" + format_table(cells, ">><", "    ");
}

std::string gpu_text(const Json& gpu) {
  const auto time = [&](const char* key) { return format_duration(gpu[key]); };
  const auto share = [&](const char* key, const char* of) {
    return fmt::format("{:.0f}%", 100 * gpu[key].get<double>() / std::max(gpu[of].get<double>(), 1e-3));
  };
  std::string text = fmt::format(
      "  leaves {} {} idle for {} ({}) of the {} from its first work to its last.\n", one_line(gpu["name"]),
      gpu["device"].get<unsigned>(), time("idle_us"), share("idle_us", "span_us"), time("span_us"));
  if (gpu["copy_us"] == 0) return text;
  constexpr const char* kGain = "most_gain_from_hiding_copies_us";
  return text +
         fmt::format(
             "  The GPU computes for {} and copies for {}, {} of that while computing. Hiding the copies "
             "could gain at most {} ({}).\n",
             time("compute_us"), time("copy_us"), share("overlap_us", "copy_us"), time(kGain),
             share(kGain, "span_us"));
}

std::string sensors_text(const Json& gpu) {
  std::vector<std::string> parts;
  const auto number = [&](const char* key, const char* which) { return gpu[key][which].get<double>(); };
  if (!gpu["energy_j"].is_null()) parts.push_back(fmt::format("{:.1f} J", gpu["energy_j"].get<double>()));
  if (!gpu["power_w"].is_null())
    parts.push_back(fmt::format("{:.0f} W on average, {:.0f} at most", number("power_w", "mean"),
                                number("power_w", "max")));
  if (!gpu["sm_clock_mhz"].is_null())
    parts.push_back(
        fmt::format("{:.0f} to {:.0f} MHz", number("sm_clock_mhz", "min"), number("sm_clock_mhz", "max")));
  if (!gpu["memory_bytes"].is_null())
    parts.push_back(format_bytes(number("memory_bytes", "max")) + " of memory at most");
  return fmt::format("{}: {}\n", one_line(gpu["gpu"]), fmt::join(parts, "; "));
}

std::string cpu_text(const Json& summary) {
  std::string text;
  for (const auto& [name, count] : summary["cpu_counters"].items()) {
    if (!count.is_null())
      text += fmt::format("{} {} {}", text.empty() ? "CPU:" : ",", name, format_count(count));
  }
  if (!text.empty()) text += '\n';
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [name, reason] : summary["missing_cpu_counters"].items())
    by_reason[one_line(reason)].push_back(name);
  for (const auto& [reason, names] : by_reason)
    text += fmt::format("No CPU {}: {}\n", fmt::join(names, ", "), reason);
  return text;
}

std::string csv_rows(const Json& summary, const std::string& process, const Json& tables) {
  std::string text;
  std::vector<const char*> keys = transformed(kTables, &TableSpec::key);
  keys.push_back(kLibraryCalls);
  for (const char* table : keys) {
    for (const Json& row : tables[table]) {
      std::vector<std::string> cells{text_cell(summary["trace"]), text_cell(process), table,
                                     text_cell(row["name"])};
      for (const char* key : kCsvColumns)
        cells.push_back(row.value(key, Json()).is_null() ? "" : json_text(row[key]));
      text += csv_line(cells);
    }
  }
  return text;
}

}  // namespace

std::string summary_text(const Json& summary, bool brief) {
  std::string text = fmt::format("{} ran for {}.\n", shorten(one_line(summary["command"]), 200),
                                 format_duration(summary["wall_us"]));
  for (const Json& note : summary["notes"]) text += fmt::format("note: {}\n", one_line(note));
  if (summary.contains("values")) return text + values::findings_text(summary["values"], brief);
  for (const TableSpec& table : kTables) text += table_text(summary[table.key], table, brief);
  text += library_text(summary[kLibraryCalls], brief) + '\n';
  for (const Json& process : summary["processes"]) {
    text += one_line(process["label"]) + '\n';
    for (const Json& gpu : process["gpus"]) text += gpu_text(gpu) + gaps_text(gpu, brief);
  }
  for (const Json& gpu : summary["sensors"]) text += sensors_text(gpu);
  return text + cpu_text(summary);
}

std::string summary_csv(std::span<const Json> summaries) {
  std::string text = fmt::format("trace,process,table,name,{}\n", fmt::join(kCsvColumns, ","));
  for (const Json& summary : summaries) {
    text += csv_rows(summary, "all", summary);
    if (summary["processes"].size() < 2) continue;
    for (const Json& process : summary["processes"]) text += csv_rows(summary, process["label"], process);
  }
  return text;
}

}  // namespace tilesmith::trace
