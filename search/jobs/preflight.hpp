#pragma once

#include "core/config/problem.hpp"
#include "core/kernel/device_info.hpp"
#include "core/worker/compile_pool.hpp"

namespace tilesmith {

/// Where a user's config leaves the reference's parameters open and the first candidate's do not compile or
/// launch, sets `Description::stand_in` to those of a candidate that does. Needs no GPU. Unless it
/// `compiles`, it looks only at the device's limits.
void choose_stand_in(Problem& problem, const DeviceInfo& device, CompilePool& pool, bool compiles = true);

/// Why a user's problem cannot be tuned at all: its reference, or each of a sample of its candidates, needs
/// something that no launch gives it (see `unmet_need`). Needs no GPU, and leaves other faults to the search.
std::optional<std::string> preflight(const Problem& problem, const DeviceInfo& device, CompilePool& pool);

}  // namespace tilesmith
