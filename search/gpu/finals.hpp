#pragma once

#include "search/gpu/baselines.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// Change it when the finals check more, so that a resumed run holds them again.
inline constexpr const char* kFinalsVersion = "2";

/// Races the finalists against the baselines, checks them again afterwards and at edge sizes, and reads their
/// counters. Where they do not fit the GPU together, some finalists stay out. See Evaluator::race.
Finals hold_gpu_finals(Stage& stage, const std::vector<Trial*>& finalists, VendorBaselines& vendors,
                       const SearchSettings& settings);

/// Starts what the finals will need whoever wins, so that it is ready when the search ends: the compiles of
/// `default`, `fallback` and `portable` candidates, the vendors' best algorithms, and the counters.
void prepare_finals(Stage& stage, VendorBaselines& vendors, const SearchSettings& settings);

}  // namespace tilesmith
