#pragma once

#include "core/base/json.hpp"
#include "tracer/reports/host_stacks.hpp"

namespace tilesmith::trace {

/// A time between two pieces of a process's work in which a GPU had none, and what the host did meanwhile.
struct IdleGap {
  std::uint32_t device = 0;
  std::uint64_t start = 0, end = 0;
  const Event *before = nullptr, *after = nullptr;

  std::uint32_t thread = 0;
  /// The innermost function of the program's own that ran for most of it, or else the one that ran longest.
  /// Null if no sample fell into the gap.
  const StackFrame* cause = nullptr;
  double share = 0;                    ///< Of the thread's sampled time in the gap.
  const StackFrame* inside = nullptr;  ///< The innermost native function that ran for most of it.
};

/// The longest few of each GPU, the longest first. `process` must have been traced.
std::vector<IdleGap> longest_gaps(const SampledProcess& process);

/// As docs/tracing.md gives it. Times count from `origin`.
Json gap_json(const IdleGap& gap, const File& process, std::uint64_t origin);

}  // namespace tilesmith::trace
