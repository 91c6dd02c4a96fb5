#include "reports/profile/line_findings.hpp"

#include <fmt/format.h>

#include <cmath>

#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

/// A line is named if it wastes this share of all the kernel's sectors or wavefronts, or of its own lanes.
constexpr double kNotable = 0.03;
constexpr std::size_t kMostOfAKind = 3;

double share_of(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

Finding exit_finding(const EarlyExit& exit) {
  std::string what = fmt::format("Threads end early here: {} of {} go on", format_count(exit.threads_after),
                                 format_count(exit.threads));
  if (!exit.warps_after) return {what + ".", "Choose a block that divides the problem."};
  const double lanes = lane_use(exit.threads_after, *exit.warps_after);
  what += fmt::format(", in {} of {} warps, so lane use is {}.", format_count(*exit.warps_after),
                      format_count(exit.warps), percent(lanes, 2));
  return {what, lanes < 1 - kNotable
                    ? "Choose a block that divides the problem, or number the outputs in one dimension."
                    : ""};
}

Finding branch_finding(const Branch& branch) {
  return {fmt::format("This branch diverged in {} of its executions: {} of {}.",
                      percent(share_of(branch.diverged, branch.executions)), format_count(branch.diverged),
                      format_count(branch.executions)),
          "Make its condition the same for all lanes of a warp, or select without branching."};
}

Finding traffic_finding(const Traffic& traffic, bool are_loads, std::uint64_t all_sectors) {
  std::string what =
      fmt::format("{} here use {} of the sectors that they touch, and touch {} of the kernel's.",
                  are_loads ? "Loads" : "Stores", percent(traffic.efficiency()),
                  percent(share_of(traffic.sectors, all_sectors), 0));
  const Traffic lone{.sectors = traffic.lone_sectors, .bytes = traffic.lone_bytes};
  const Traffic rest{.sectors = traffic.sectors - lone.sectors, .bytes = traffic.bytes - lone.bytes};
  if (!are_loads)
    return {what, "Let neighbouring lanes write neighbouring addresses, from the start of a sector."};
  constexpr const char* kCoalesce =
      "Let neighbouring lanes read neighbouring addresses, from the start of a sector.";
  if (lone.bytes == 0 || lone.efficiency() > 0.5) return {what, kCoalesce};
  constexpr const char* kShare =
      "Keep values that a warp shares in registers, or in constant or shared memory.";
  if (rest.sectors == 0)
    return {what + " Each takes one sector, as when all lanes read one address.", kShare};
  what +=
      fmt::format(" Some take one sector, as when all lanes read one address, and use {}. The others use {}.",
                  percent(lone.efficiency()), percent(rest.efficiency()));
  return {what, rest.efficiency() < 0.9 ? fmt::format("{} {}", kShare, kCoalesce) : kShare};
}

Finding conflict_finding(const SourceLine& line) {
  return {fmt::format("Shared memory takes {:.1f}x the wavefronts that it needs here.",
                      share_of(line.wavefronts, line.ideal_wavefronts)),
          "Pad or swizzle the array, so that a warp's lanes fall on different banks."};
}

}  // namespace

std::string place_text(const SourceLine& line) {
  return line.file.empty() ? "(no line)" : fmt::format("{}:{}", line.file, line.number);
}

double lane_use(std::uint64_t threads, std::uint64_t warps) {
  return share_of(threads, 32 * warps);
}

std::vector<Finding> diagnose_lines(const std::vector<SourceLine>& lines) {
  std::uint64_t sectors = 0, wavefronts = 0;
  for (const SourceLine& line : lines) {
    sectors += line.loads.sectors + line.stores.sectors;
    wavefronts += line.wavefronts;
  }
  std::vector<Finding> findings;
  // Of the lines that `weight` gives any, the heaviest.
  const auto add = [&](const auto& weight, const auto& describe) {
    std::multimap<double, const SourceLine*, std::greater<>> ranked;
    for (const SourceLine& line : lines) {
      if (weight(line) > 0) ranked.emplace(weight(line), &line);
    }
    auto next = ranked.begin();
    for (std::size_t i = 0; i < std::min(kMostOfAKind, ranked.size()); ++i, ++next)
      findings.emplace_back(describe(*next->second)).where = place_text(*next->second);
  };
  const auto if_notable = [](std::uint64_t lost, std::uint64_t of) {
    return share_of(lost, of) >= kNotable ? static_cast<double>(lost) : 0;
  };

  add(
      [&](const SourceLine& line) {
        return line.exit ? if_notable(line.exit->threads - line.exit->threads_after, line.exit->threads) : 0;
      },
      [](const SourceLine& line) { return exit_finding(*line.exit); });
  add(
      [&](const SourceLine& line) {
        return line.branch ? if_notable(line.branch->diverged, line.branch->executions) : 0;
      },
      [](const SourceLine& line) { return branch_finding(*line.branch); });
  for (const auto kind : {&SourceLine::loads, &SourceLine::stores}) {
    const auto wasted = [&](const SourceLine& line) {
      const Traffic& traffic = line.*kind;
      if (traffic.sectors == 0 || traffic.efficiency() > 0.9) return 0.0;
      return if_notable(std::llround(static_cast<double>(traffic.sectors) * (1 - traffic.efficiency())),
                        sectors);
    };
    add(wasted, [&](const SourceLine& line) {
      return traffic_finding(line.*kind, kind == &SourceLine::loads, sectors);
    });
  }
  add(
      [&](const SourceLine& line) {
        return line.ideal_wavefronts == 0
                   ? 0
                   : if_notable(line.wavefronts - std::min(line.wavefronts, line.ideal_wavefronts),
                                wavefronts);
      },
      conflict_finding);
  return findings;
}

}  // namespace tilesmith
