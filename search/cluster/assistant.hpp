#pragma once

#include "search/cluster/cluster.hpp"
#include "search/cluster/member.hpp"

namespace tilesmith {

/// The work of a rank other than 0: introduces `member`, and evaluates candidates until it is dismissed.
void serve_rank_0(Cluster& cluster, const Member& member, const std::vector<const Problem*>& problems,
                  const SearchSettings& settings);

}  // namespace tilesmith
