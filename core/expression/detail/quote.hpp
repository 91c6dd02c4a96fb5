#pragma once

#include <string_view>

#include "core/expression/detail/node.hpp"

namespace tilesmith::expr {

/// `in "TEXT" at column N: CAUSE`. A long text is cut down to the part around `offset`.
ExpressionError error_at(std::string_view text, std::size_t offset, std::string_view cause);

/// `in "TEXT": CAUSE`. If the fault lies in the definition of an `alias`, that is quoted too.
ExpressionError error_in(std::string_view text, const Node* alias, std::string_view cause);

}  // namespace tilesmith::expr
