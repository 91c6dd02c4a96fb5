#include "core/config/arena.hpp"

#include <algorithm>
#include <numeric>

#include "core/runtime/bundle.hpp"

namespace tilesmith {

// The largest go first, each into the lowest gap that is free for all of its life.
Arena plan_arena(const std::vector<Lifetime>& tensors) {
  const auto room = [&](std::size_t tensor) { return tilesmith_export::aligned(tensors[tensor].bytes); };
  std::vector<std::size_t> by_size(tensors.size()), by_offset;
  std::iota(by_size.begin(), by_size.end(), 0);
  std::stable_sort(by_size.begin(), by_size.end(),
                   [&](std::size_t a, std::size_t b) { return room(a) > room(b); });

  Arena arena{.offsets = std::vector<std::size_t>(tensors.size())};
  const auto offset_of = [&](std::size_t tensor) { return arena.offsets[tensor]; };
  for (const std::size_t tensor : by_size) {
    if (room(tensor) == 0) break;
    std::size_t& offset = arena.offsets[tensor];
    for (const std::size_t other : by_offset) {
      if (offset + room(tensor) <= offset_of(other)) break;
      if (tensors[other].first <= tensors[tensor].last && tensors[tensor].first <= tensors[other].last)
        offset = std::max(offset, offset_of(other) + room(other));
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, offset, {}, offset_of), tensor);
    arena.bytes = std::max(arena.bytes, offset + room(tensor));
  }
  return arena;
}

Arena plan_arena(const NetworkProblem& network, const std::vector<std::size_t>& order, bool per_token) {
  std::vector<Lifetime> lifetimes(network.tensors.size());
  for (std::size_t time = 0; time < order.size(); ++time) {
    const NetworkStep& step = network.steps[order[time]];
    for (const auto& [buffer, tensor] : step.inputs) lifetimes[tensor].last = time;
    for (const auto& [buffer, tensor] : step.outputs) {
      if (network.tensors[tensor].role == Role::workspace && network.per_token.contains(tensor) == per_token)
        lifetimes[tensor] = {network.unit_bytes(tensor), time, time};
    }
  }
  return plan_arena(lifetimes);
}

}  // namespace tilesmith
