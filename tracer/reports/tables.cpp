#include "tracer/reports/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "tracer/reports/library_table.hpp"

namespace tilesmith::trace {
namespace {

/// Beyond these, as when each NVTX range has a name of its own, one row stands for the rest.
constexpr std::size_t kMostRows = 2000;

struct Tally {
  std::string_view name;
  std::vector<std::uint64_t> durations;
  std::uint64_t total = 0, amount = 0;
};

std::vector<Tally> tallies_of(std::span<const File> processes, Kind kind) {
  std::vector<Tally> tallies;
  std::unordered_map<std::string_view, std::size_t> by_name;
  for (const File& file : processes) {
    std::vector<std::size_t> by_id(file.texts.size(), SIZE_MAX);
    for (const Event& event : file.events) {
      if (event.kind != kind) continue;
      std::size_t& place = by_id[event.name];
      if (place == SIZE_MAX)
        place = by_name.try_emplace(file.texts[event.name], tallies.size()).first->second;
      if (place == tallies.size()) tallies.push_back({file.texts[event.name]});
      tallies[place].durations.push_back(event.duration());
      tallies[place].total += event.duration();
      tallies[place].amount += event.amount;
    }
  }
  std::ranges::sort(tallies, [](const Tally& a, const Tally& b) {
    return std::tie(b.total, a.name) < std::tie(a.total, b.name);
  });
  return tallies;
}

Json row_of(Tally& tally, const TableSpec& table, std::uint64_t table_total) {
  std::vector<std::uint64_t>& times = tally.durations;
  std::ranges::sort(times);
  const auto us = [](std::uint64_t ns) { return static_cast<double>(ns) / 1e3; };
  const auto count = static_cast<double>(times.size());
  const double total = us(tally.total), mean = total / count;
  double squares = 0;
  for (const std::uint64_t time : times) squares += std::pow(us(time) - mean, 2);
  Json row{{"name", tally.name},
           {"share", table_total > 0 ? total / us(table_total) : 0.0},
           {"total_us", total},
           {"count", times.size()},
           {"mean_us", mean},
           {"median_us", us(times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2},
           {"min_us", us(times.front())},
           {"max_us", us(times.back())},
           {"stddev_us", std::sqrt(squares / std::max(1.0, count - 1))}};
  if (table.amount != nullptr) row[table.amount] = tally.amount;
  if (row.contains("bytes"))
    row["gb_per_s"] = total > 0 ? Json(static_cast<double>(tally.amount) / total / 1e3) : Json();
  return row;
}

Json table_of(std::span<const File> processes, const TableSpec& table) {
  std::vector<Tally> tallies = tallies_of(processes, table.kind);
  std::uint64_t total = 0;
  const bool nests = table.kind == Kind::range_start;  // So its rows are no parts of one whole.
  if (nests) {
    for (const File& process : processes) total += process.end - process.start;
  } else {
    for (const Tally& tally : tallies) total += tally.total;
  }
  std::string others;
  if (tallies.size() > kMostRows + 1) {
    Tally& rest = tallies[kMostRows];
    rest.name = others = fmt::format("({} others)", tallies.size() - kMostRows);
    for (const Tally& tally : std::span(tallies).subspan(kMostRows + 1)) {
      rest.durations.insert(rest.durations.end(), tally.durations.begin(), tally.durations.end());
      rest.total += tally.total;
      rest.amount += tally.amount;
    }
    tallies.resize(kMostRows + 1);
  }
  Json rows = Json::array();
  std::uint64_t before = 0;
  for (Tally& tally : tallies) {
    rows.push_back(row_of(tally, table, total));
    rows.back()["in_top_90"] = !nests && 10 * before < 9 * total;
    before += tally.total;
  }
  return rows;
}

}  // namespace

Json tables_of(std::span<const File> processes) {
  Json tables = Json::object();
  for (const TableSpec& table : kTables) tables[table.key] = table_of(processes, table);
  tables[kLibraryCalls] = library_table(processes);
  return tables;
}

}  // namespace tilesmith::trace
