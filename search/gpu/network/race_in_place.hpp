#pragma once

#include "core/worker/remote_device.hpp"
#include "search/gpu/network/field.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Settles what shows only in the chain: each layer's kernel, each step's overlap, the fused steps and the
/// prefetches. `device` has the field loaded, and `trial` is that of its first choice. It gets the winner's
/// samples. Throws a CandidateFault if not even the first choice passes.
Finals race_in_place(RemoteDevice& device, const NetworkProblem& network, const NetworkField& field,
                     Trial& trial, std::uint64_t seed);

}  // namespace tilesmith
