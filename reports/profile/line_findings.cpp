#include <fmt/format.h>

#include "reports/profile/diagnosis.hpp"
#include "reports/text_table.hpp"

namespace tilesmith {
namespace {

/// A line is named if it wastes this share of all the kernel's lanes, sectors or wavefronts.
constexpr double kNotable = 0.03;
constexpr std::size_t kMostOfAKind = 3;

double share_of(std::uint64_t part, std::uint64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

double exit_waste(const EarlyExit& exit, std::uint64_t all_instructions) {
  if (exit.warps_after == exit.threads_after) return 0;  // Each warp elects one lane.
  return (1 - share_of(exit.threads_after, exit.threads)) *
         share_of(exit.instructions_after, all_instructions);
}

double traffic_waste(const Traffic& traffic, std::uint64_t all_sectors) {
  return traffic.sectors == 0 ? 0 : (1 - traffic.efficiency()) * share_of(traffic.sectors, all_sectors);
}

double conflict_waste(const SourceLine& line, std::uint64_t all_wavefronts) {
  const bool conflicts = line.ideal_wavefronts > 0 && line.wavefronts > line.ideal_wavefronts;
  return conflicts ? share_of(line.wavefronts - line.ideal_wavefronts, all_wavefronts) : 0;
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
      fmt::format("{} here use {} of the bytes that they move, and make {} of the kernel's global traffic.",
                  are_loads ? "Loads" : "Stores", percent(traffic.efficiency()),
                  percent(share_of(traffic.sectors, all_sectors), 0));
  const std::string coalesce =
      fmt::format("Let neighbouring lanes {} neighbouring addresses, from the start of a sector.",
                  are_loads ? "read" : "write");
  const Traffic broadcast{.sectors = traffic.broadcast_sectors, .bytes = traffic.broadcast_bytes};
  const Traffic rest{.sectors = traffic.sectors - broadcast.sectors,
                     .bytes = traffic.bytes - broadcast.bytes};
  if (broadcast.sectors == 0 || broadcast.efficiency() > 0.5) return {what, coalesce};
  const std::string share = "Keep values that a warp shares in registers, or in constant or shared memory.";
  if (rest.sectors == 0) return {what + " Their lanes share addresses.", share};
  what += fmt::format(" Those whose lanes share addresses use {}, and the others {}.",
                      percent(broadcast.efficiency()), percent(rest.efficiency()));
  return {what, rest.efficiency() < 0.9 ? share + " " + coalesce : share};
}

Finding conflict_finding(const SourceLine& line) {
  return {fmt::format("Shared memory takes {:.1f}x the wavefronts that it needs here.",
                      share_of(line.wavefronts, line.ideal_wavefronts)),
          "Pad or swizzle the array, so that a warp's lanes fall on different banks."};
}

std::string place_text(const SourceLine& line) {
  return line.file.empty() ? "(no line)" : fmt::format("{}:{}", line.file, line.number);
}

}  // namespace

double lane_use(std::uint64_t threads, std::uint64_t warps) {
  return share_of(threads, 32 * warps);
}

std::vector<Finding> diagnose_lines(const std::vector<SourceLine>& lines) {
  std::uint64_t instructions = 0, threads = 0, sectors = 0, wavefronts = 0;
  for (const SourceLine& line : lines) {
    instructions += line.instructions;
    threads += line.threads;
    sectors += line.loads.sectors + line.stores.sectors;
    wavefronts += line.wavefronts;
  }
  std::vector<Finding> findings;
  // Names the few lines whose `waste`, a share of the kernel's, is greatest.
  const auto add = [&](const auto& waste, const auto& describe) {
    std::multimap<double, const SourceLine*, std::greater<>> ranked;
    for (const SourceLine& line : lines) {
      if (waste(line) >= kNotable) ranked.emplace(waste(line), &line);
    }
    auto next = ranked.begin();
    for (std::size_t i = 0; i < std::min(kMostOfAKind, ranked.size()); ++i, ++next)
      findings.emplace_back(describe(*next->second)).where = place_text(*next->second);
  };

  add([&](const SourceLine& line) { return line.exit ? exit_waste(*line.exit, instructions) : 0; },
      [](const SourceLine& line) { return exit_finding(*line.exit); });
  // The counts do not tell which branch idled a lane, so each gets a part by how often it diverged.
  std::uint64_t diverged = 0;
  for (const SourceLine& line : lines) diverged += line.branch.value_or(Branch()).diverged;
  const double idle_lanes = 1 - lane_use(threads, instructions);
  add(
      [&](const SourceLine& line) {
        return line.branch && !line.branch->elects ? idle_lanes * share_of(line.branch->diverged, diverged)
                                                   : 0;
      },
      [](const SourceLine& line) { return branch_finding(*line.branch); });
  add([&](const SourceLine& line) { return traffic_waste(line.loads, sectors); },
      [&](const SourceLine& line) { return traffic_finding(line.loads, true, sectors); });
  add([&](const SourceLine& line) { return traffic_waste(line.stores, sectors); },
      [&](const SourceLine& line) { return traffic_finding(line.stores, false, sectors); });
  add([&](const SourceLine& line) { return conflict_waste(line, wavefronts); }, conflict_finding);
  return findings;
}

}  // namespace tilesmith
