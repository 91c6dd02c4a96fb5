#pragma once

#include "search/gpu/stage.hpp"
#include "search/store/records.hpp"

namespace tilesmith {

/// Whether `valid_when` allows this size, and an export could launch the candidate there.
bool claims_size(const Stage& stage, const Candidate& candidate, std::int64_t size);

/// Verifies the placings at ever larger sizes, and raises their `largest_size` as far as they pass. It stops
/// at the end of what they claim, or where a check would take too much memory or time. Gives a note for each
/// that failed. The caller holds the GPU.
std::vector<std::string> climb_sizes(Stage& stage, std::vector<Placing*> placings);

}  // namespace tilesmith
