#pragma once

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Walks from neighbour to neighbour, and at first also uphill.
std::unique_ptr<Strategy> make_annealing_strategy(const Briefing& briefing);

}  // namespace tilesmith
