#pragma once

#include "core/expression/detail/node.hpp"
#include "core/expression/residual.hpp"

namespace tilesmith::expr {

/// Throws an ExpressionError if a list's length or a string depends on an unknown.
Residual specialize_tree(const Node& root, std::span<const Value> variables, const Unknowns& unknowns);

}  // namespace tilesmith::expr
