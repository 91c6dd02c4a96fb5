#pragma once

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Breeds the best trials so far, one child at a time.
std::unique_ptr<Strategy> make_genetic_strategy(const Briefing& briefing);

}  // namespace tilesmith
