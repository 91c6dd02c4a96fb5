#include "core/counters/source_lines.hpp"

#include <cupti_pcsampling.h>

#include <cstdlib>
#include <memory>

#include "core/compile/machine_code.hpp"
#include "core/counters/cupti.hpp"

namespace tilesmith {
namespace {

using LinePlace = std::pair<std::string, std::uint32_t>;

/// The compiler put its working folder before each name.
std::string source_name(const std::string& path, const Sources& sources) {
  std::string best = path;
  std::size_t longest = 0;
  for (const auto& [name, text] : sources.files) {
    const std::string tail = ("/" / std::filesystem::path(name)).lexically_normal().string();
    if (tail.size() <= longest || !path.ends_with(tail)) continue;
    best = name;
    longest = tail.size();
  }
  return best;
}

LinePlace place_of(std::span<const std::uint8_t> cubin, const Sources& sources,
                   const InstructionCounts& instruction) {
  CUpti_GetSassToSourceCorrelationParams asked{.size = CUpti_GetSassToSourceCorrelationParamsSize,
                                               .cubin = cubin.data(),
                                               .functionName = instruction.function.c_str(),
                                               .cubinSize = cubin.size(),
                                               .pcOffset = instruction.offset};
  const CUptiResult result = TILESMITH_CUPTI_FUNCTION(cuptiGetSassToSourceCorrelation)(&asked);
  const std::unique_ptr<char, decltype(&std::free)> file(asked.fileName, std::free),
      folder(asked.dirName, std::free);
  if (result != CUPTI_SUCCESS || !file || asked.lineNumber == 0) return {};
  const auto path = std::filesystem::path("/") / (folder ? folder.get() : "") / file.get();
  return {source_name(path.lexically_normal().string(), sources), asked.lineNumber};
}

void add_traffic(Traffic& traffic, const InstructionCounts& counts, std::uint64_t requests) {
  traffic.requests += requests;
  traffic.sectors += counts[sass::kSectors];
  traffic.ideal_sectors += counts[sass::kIdealSectors];
  traffic.bytes += counts[sass::kBytes];
  if (counts[sass::kSectors] > requests) return;
  traffic.lone_sectors += counts[sass::kSectors];
  traffic.lone_bytes += counts[sass::kBytes];
}

/// `next` is the following instruction that ran, if any.
void add_exit(SourceLine& line, const InstructionCounts& exit, const InstructionCounts* next) {
  const std::uint64_t threads = exit[sass::kThreads], leaving = exit[sass::kThreadsOn];
  if (leaving == 0 || leaving >= threads) return;
  EarlyExit found{threads, exit[sass::kWarps], threads - leaving};
  if (next != nullptr && (*next)[sass::kThreads] == found.threads_after)
    found.warps_after = (*next)[sass::kWarps];
  if (line.exit && line.exit->threads_after == threads) {  // A condition's parts may each have an exit.
    found.threads = line.exit->threads;
    found.warps = line.exit->warps;
  } else if (line.exit && line.exit->threads - line.exit->threads_after >= leaving) {
    return;
  }
  line.exit = found;
}

void add_branch(SourceLine& line, const InstructionCounts& counts) {
  if (counts[sass::kDivergent] == 0) return;
  // The divergent count is of targets, which one execution has several of.
  const Branch found{counts[sass::kWarps], counts[sass::kWarps] - counts[sass::kUniform]};
  if (!line.branch || found.diverged > line.branch->diverged) line.branch = found;
}

}  // namespace

double Traffic::efficiency() const {
  constexpr double kSectorBytes = 32;
  const double used =
      bytes > 0 ? static_cast<double>(bytes) / kSectorBytes : static_cast<double>(ideal_sectors);
  return used / static_cast<double>(sectors);
}

std::vector<SourceLine> count_by_line(std::span<const std::uint8_t> cubin, const Sources& sources,
                                      const std::vector<InstructionCounts>& instructions) {
  std::map<LinePlace, SourceLine> by_place;
  for (std::size_t i = 0; i < instructions.size(); ++i) {
    const InstructionCounts& counts = instructions[i];
    SourceLine& line = by_place[place_of(cubin, sources, counts)];
    line.instructions += counts[sass::kWarps];
    line.threads += counts[sass::kThreads];
    if (const std::uint64_t loads = counts[sass::kLoads] + counts[sass::kAsyncLoads]; loads > 0)
      add_traffic(line.loads, counts, loads);
    if (counts[sass::kStores] > 0) add_traffic(line.stores, counts, counts[sass::kStores]);
    line.wavefronts += counts[sass::kWavefronts];
    line.ideal_wavefronts += counts[sass::kIdealWavefronts];
    add_branch(line, counts);
    if (is_exit(machine_code(cubin, counts.function), counts.offset))
      add_exit(line, counts, i + 1 < instructions.size() ? &instructions[i + 1] : nullptr);
  }
  std::vector<SourceLine> lines;
  lines.reserve(by_place.size());
  for (auto& [place, line] : by_place) {
    std::tie(line.file, line.number) = place;
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace tilesmith
