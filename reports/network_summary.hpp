#pragma once

#include "search/store/records.hpp"

namespace tilesmith {

/// A summary lists the layers of networks one by one only up to this many problems.
inline constexpr std::size_t kMostListedParts = 12;

/// Whether a summary of these results or checks leaves out those that are in networks.
template <class Problems>
bool folds_parts(const Problems& problems) {
  const auto is_part = [](const auto& problem) { return problem.is_in_network; };
  return std::ranges::any_of(problems, [](const auto& problem) { return problem.network.has_value(); }) &&
         static_cast<std::size_t>(std::ranges::count_if(problems, is_part)) > kMostListedParts;
}

/// Whether only fused steps run this problem, so that the networks among `all` can do without it.
bool is_only_fused(const ProblemResult& part, const std::vector<ProblemResult>& all);

/// For the result of a network. Its figures are null if it has no winner.
Json network_json(const ProblemResult& result);

/// Its time, and the steps that are farthest above their floors. It must have a winner.
std::string network_text(const ProblemResult& result);

}  // namespace tilesmith
