#include "core/config/network_problem.hpp"

#include <algorithm>
#include <numeric>

#include "core/base/lists.hpp"
#include "core/base/serialize.hpp"

namespace tilesmith {

TILESMITH_JSON_FIELDS(NetworkStep, layer, problem, size, inputs, outputs, weights, name, replaces,
                      is_per_token)
TILESMITH_JSON_FIELDS(NetworkProblem, name, batch, tensors, weights, steps, file, unused, length, max_length,
                      per_token, has_cache)

std::vector<Buffer> NetworkProblem::ports() const {
  return {tensors.begin(), std::ranges::find(tensors, Role::workspace, &Buffer::role)};
}

std::size_t NetworkProblem::unfused_steps() const {
  return index_in(steps, true, &NetworkStep::is_fused);
}

std::vector<std::size_t> NetworkProblem::running_order(const std::vector<std::size_t>& fused) const {
  std::vector<std::size_t> order(unfused_steps());
  std::iota(order.begin(), order.end(), 0);
  const std::size_t none = steps.size();
  for (const std::size_t step : fused) {
    for (const std::size_t replaced : steps[step].replaces) order[replaced] = none;
    order[steps[step].replaces.back()] = step;
  }
  std::erase(order, none);
  return order;
}

}  // namespace tilesmith
