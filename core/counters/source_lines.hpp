#pragma once

#include <optional>
#include <span>

#include "core/compile/sources.hpp"
#include "core/counters/instruction_counts.hpp"

namespace tilesmith {

/// A line's loads from global memory, or its stores.
struct Traffic {
  std::uint64_t requests = 0;  ///< One for each warp that makes an access.
  std::uint64_t sectors = 0, ideal_sectors = 0;
  std::uint64_t bytes = 0;  ///< Those of the sectors that a thread asked for. 0 where CUPTI cannot tell.
  /// Of the instructions whose every request takes one sector, as when all lanes read one address.
  std::uint64_t lone_sectors = 0, lone_bytes = 0;

  /// As the metric `load_efficiency`, or else the ideal sectors over those taken.
  double efficiency() const;
};

/// Where some threads of a kernel end and others go on, as at a bounds check.
struct EarlyExit {
  std::uint64_t threads = 0, warps = 0, threads_after = 0;
  std::optional<std::uint64_t> warps_after;  ///< Unknown if a jump also leads to the next instruction.
};

struct Branch {
  std::uint64_t executions = 0, diverged = 0;  ///< By warps.
};

/// What the instructions of one line of source did.
struct SourceLine {
  std::string file;  ///< As in Sources if it is one of them. Empty for code that has no line.
  std::uint32_t number = 0;
  std::uint64_t instructions = 0;  ///< Each warp's count, added up.
  std::uint64_t threads = 0;       ///< Likewise.
  Traffic loads, stores;
  std::uint64_t wavefronts = 0, ideal_wavefronts = 0;  ///< In shared memory.
  std::optional<EarlyExit> exit;
  std::optional<Branch> branch;  ///< Of those that ever diverged, the one that did most often.
};

/// Adds up `instructions`, which are in the order of their code, for each line. `cubin` is the one that ran,
/// compiled with -lineinfo. Needs no GPU.
std::vector<SourceLine> count_by_line(std::span<const std::uint8_t> cubin, const Sources& sources,
                                      const std::vector<InstructionCounts>& instructions);

}  // namespace tilesmith
