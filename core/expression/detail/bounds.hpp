#pragma once

#include <span>

#include "core/expression/detail/node.hpp"
#include "core/expression/interval.hpp"

namespace tilesmith::expr {

/// Holds every number that the tree can give. What is not understood gives an unbounded interval.
Interval bounds_of(const Node& node, std::span<const Interval> variables);

}  // namespace tilesmith::expr
