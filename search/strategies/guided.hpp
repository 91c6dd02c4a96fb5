#pragma once

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// The `auto` strategy. It tries each family's `start` candidates, and then shares trials among the families
/// by how near they are to the lead. Within a family it varies the leaders, and picks the variation whose
/// parameter values have ranked best so far.
std::unique_ptr<Strategy> make_guided_strategy(const Space& space, std::uint64_t seed);

}  // namespace tilesmith
