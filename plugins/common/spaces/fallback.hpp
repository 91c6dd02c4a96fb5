#pragma once

#include "plugins/common/sdk/description.hpp"
#include "plugins/common/types.hpp"

namespace tilesmith::plugin {

/// Describes a family, as those of `fitting_families` do.
template <class Problem>
using Describer = std::optional<Family> (*)(const Problem&);

/// Gives one of `families` the layer's `fallback`, which is the candidate that the first of `preferred` to
/// fit would start with on a GPU of compute capability 8.0 with little shared memory.
template <class Problem>
void choose_fallback(std::vector<Family>& families, Problem problem,
                     const std::vector<Describer<Problem>>& preferred) {
  constexpr std::int64_t least_arch = 80, least_shared_per_sm = 100 << 10, least_shared_per_block = 99 << 10;
  if (problem.gpu.arch < least_arch) return;
  problem.gpu.arch = least_arch;
  problem.gpu.shared_per_sm = std::min(problem.gpu.shared_per_sm, least_shared_per_sm);
  problem.gpu.shared_per_block = std::min(problem.gpu.shared_per_block, least_shared_per_block);
  // On most GPUs, three products in tf32 take longer than one in f32.
  problem.on_tensor_cores = problem.dtype != DType::f32;
  for (const auto describe : preferred) {
    const std::optional<Family> modest = describe(problem);
    if (!modest || modest->start.empty()) continue;
    const auto family = std::ranges::find(families, modest->name, &Family::name);
    if (family == families.end()) continue;
    family->fallback = modest->start.front();
    return;
  }
}

}  // namespace tilesmith::plugin
