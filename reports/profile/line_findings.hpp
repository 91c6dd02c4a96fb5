#pragma once

#include "reports/profile/diagnosis.hpp"

namespace tilesmith {

/// The few lines that waste most lanes, sectors or wavefronts of shared memory.
std::vector<Finding> diagnose_lines(const std::vector<SourceLine>& lines);

/// The share of a warp's 32 lanes that these threads fill.
double lane_use(std::uint64_t threads, std::uint64_t warps);

}  // namespace tilesmith
