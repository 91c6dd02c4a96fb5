#pragma once

#include <functional>
#include <vector>

#include "core/counters/instruction_counts.hpp"
#include "core/device/context.hpp"

namespace tilesmith {

/// Counts each instruction of the kernels that `enqueue` launches, in the order of their code. CUPTI patches
/// them to do so, which makes them many times slower. A RangeProfiler must exist, and be idle.
std::vector<InstructionCounts> count_instructions(const Context& context, const std::string& chip,
                                                  const std::function<void()>& enqueue);

}  // namespace tilesmith
