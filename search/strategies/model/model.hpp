#pragma once

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Fits a surrogate to the ranks of each family's trials, and proposes what it expects to improve them most.
std::unique_ptr<Strategy> make_model_strategy(const Briefing& briefing);

}  // namespace tilesmith
