#pragma once

#include "core/config/network_problem.hpp"
#include "core/kernel/link.hpp"

// A network with `state` updates tensors of the caller's in place. Its steps may mix the items, so it has no
// batch: a whole call counts as its one item.

namespace tilesmith {

bool has_state(const NetworkProblem& network);

/// The buffers of one whole call, at the family's own size. All but the weights are tensors, and `inout`
/// buffers are among the outputs. Throws an InputError that says why, if this family cannot be a step.
ItemBuffers call_buffers(const Description& family);

}  // namespace tilesmith
