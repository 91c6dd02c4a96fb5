#pragma once

#include "plugins/common/sdk/description.hpp"
#include "plugins/conv2d/problem.hpp"

namespace tilesmith::plugin::conv2d {

/// Families that leave the pool to a second launch. There are none unless its windows overlap or are padded,
/// where a fused kernel computes sums several times, or does not fit.
std::vector<Family> then_pool_families(const Problem& problem);

}  // namespace tilesmith::plugin::conv2d
