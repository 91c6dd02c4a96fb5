#pragma once

#include <array>
#include <utility>

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Walks from neighbour to neighbour, and at first also uphill.
std::unique_ptr<Strategy> make_annealing_strategy(const Briefing& briefing);

/// Breeds the best trials so far, one child at a time.
std::unique_ptr<Strategy> make_genetic_strategy(const Briefing& briefing);

/// Fits a surrogate to the ranks of each family's trials, and proposes what it expects to improve them most.
std::unique_ptr<Strategy> make_model_strategy(const Briefing& briefing);

/// Every listed point, in order.
std::unique_ptr<Strategy> make_exhaustive_strategy(const Briefing& briefing);

/// Every listed point, shuffled.
std::unique_ptr<Strategy> make_random_strategy(const Briefing& briefing);

inline constexpr std::array kBuiltInStrategies{
    std::pair{"auto", &make_model_strategy},
    std::pair{"annealing", &make_annealing_strategy},
    std::pair{"exhaustive", &make_exhaustive_strategy},
    std::pair{"genetic", &make_genetic_strategy},
    std::pair{"model", &make_model_strategy},
    std::pair{"random", &make_random_strategy},
};

}  // namespace tilesmith
