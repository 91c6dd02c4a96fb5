#pragma once

#include "core/config/network_problem.hpp"
#include "core/kernel/link.hpp"

namespace tilesmith {

/// A network as a pipeline sees it. Its weights are `resident` unless it has a file. Throws an InputError
/// unless it has one input and one output.
Link link_of(const NetworkProblem& network);

}  // namespace tilesmith
