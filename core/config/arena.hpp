#pragma once

#include "core/config/network_problem.hpp"

namespace tilesmith {

/// A tensor is in use from the step that writes it up to and including the last that reads it.
struct Lifetime {
  std::size_t bytes = 0, first = 0, last = 0;
};

struct Arena {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Lays tensors out in little room, so that more of it stays in L2. Those that are in use at once lie apart.
/// Offsets are aligned for any kernel, so the plan for one item, times a batch, is a plan for that batch.
Arena plan_arena(const std::vector<Lifetime>& tensors);

/// The plan for one item, when the steps at these places run in this order. Inputs and outputs take no room.
/// The tensors that follow the length have a plan of their own, which is for one token.
Arena plan_arena(const NetworkProblem& network, const std::vector<std::size_t>& order,
                 bool per_token = false);

}  // namespace tilesmith
