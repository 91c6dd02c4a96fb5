#pragma once

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Every listed point, in order.
std::unique_ptr<Strategy> make_exhaustive_strategy(const Briefing& briefing);

/// Every listed point, shuffled.
std::unique_ptr<Strategy> make_random_strategy(const Briefing& briefing);

}  // namespace tilesmith
