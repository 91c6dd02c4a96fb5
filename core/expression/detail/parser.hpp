#pragma once

#include <string_view>

#include "core/expression/detail/node.hpp"

namespace tilesmith::expr {

/// The syntax tree of `text`. Every name in it is still a `name` node, loop variables included.
NodePtr parse_tree(std::string_view text);

}  // namespace tilesmith::expr
