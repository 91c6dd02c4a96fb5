#pragma once

#include "search/gpu/stage.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

inline constexpr std::size_t kWarmUpRounds = 2;
inline constexpr std::size_t kRaceRounds = 15;

/// Races the finalists against the baselines, checks them again afterwards and at edge sizes, and reads their
/// counters. See Evaluator::race.
Finals hold_gpu_finals(Stage& stage, const std::vector<Trial*>& finalists);

}  // namespace tilesmith
