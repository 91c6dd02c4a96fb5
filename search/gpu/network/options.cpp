#include "search/gpu/network/options.hpp"

#include <algorithm>

namespace tilesmith {

std::vector<std::size_t> plan_prefetches(const std::vector<StepWeights>& steps, std::size_t most_bytes) {
  constexpr std::size_t kMostSteps = 16;
  std::vector<std::size_t> counts(steps.size());
  for (std::size_t first = 0; most_bytes > 0 && first < steps.size();) {
    std::size_t end = first + 1, bytes = steps[first].bytes;
    while (end < std::min(steps.size(), first + kMostSteps) && bytes + steps[end].bytes <= most_bytes)
      bytes += steps[end++].bytes;
    const bool is_worth_a_launch =
        steps[first].overlaps && bytes >= most_bytes / 8 && bytes <= 4 * most_bytes;
    if (is_worth_a_launch) counts[first] = end - first;
    first = is_worth_a_launch ? end : first + 1;
  }
  return counts;
}

// Sweeps over the steps. A partial choice is known by the steps ahead that it has claimed, and fused steps
// are short, so there are few. Should there be many, only the best go on.
std::vector<std::size_t> most_gainful(const NetworkProblem& network,
                                      const std::map<std::size_t, double>& gains) {
  constexpr std::size_t kMostPartials = 256;
  struct Partial {
    double gain = 0;
    std::vector<std::size_t> fused;
  };
  using Claims = std::vector<std::size_t>;
  std::multimap<std::size_t, std::size_t> by_start;
  for (const auto& [fused, gain] : gains) by_start.emplace(network.steps[fused].replaces.front(), fused);

  std::map<Claims, Partial> partials{{Claims(), Partial()}};
  for (const auto& [start, fused] : by_start) {
    const Claims& replaced = network.steps[fused].replaces;
    std::map<Claims, Partial> next;
    const auto offer = [&next](const Claims& claims, const Partial& partial) {
      const auto [known, is_new] = next.try_emplace(claims, partial);
      if (partial.gain > known->second.gain) known->second = partial;
    };
    for (auto& [all_claims, partial] : partials) {
      const Claims claims(std::ranges::lower_bound(all_claims, start), all_claims.end());
      offer(claims, partial);
      Claims more;
      std::ranges::set_union(claims, replaced, std::back_inserter(more));
      if (more.size() < claims.size() + replaced.size()) continue;
      partial.gain += gains.at(fused);
      partial.fused.push_back(fused);
      offer(more, partial);
    }
    partials = std::move(next);
    while (partials.size() > kMostPartials)
      partials.erase(
          std::ranges::min_element(partials, {}, [](const auto& entry) { return entry.second.gain; }));
  }
  std::vector<std::size_t> best = std::ranges::max_element(partials, {}, [](const auto& entry) {
                                    return entry.second.gain;
                                  })->second.fused;
  std::ranges::sort(best);
  return best;
}

}  // namespace tilesmith
