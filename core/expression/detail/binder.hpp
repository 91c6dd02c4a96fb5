#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/expression/detail/node.hpp"

namespace tilesmith::expr {

/// A tree, and what it needs from outside.
struct Tree {
  NodePtr root;
  std::vector<std::string> names{};      ///< In order of first use.
  std::vector<std::size_t> variables{};  ///< Ascending.
};

/// Turns the names that a comprehension defines into `local` nodes, and lists the others.
Tree resolve_loop_variables(const NodePtr& root);

/// Gives the `constant`, `variable` or unbound `alias` node that a name stands for, or throws.
using LookUp = std::function<NodePtr(const std::string& name)>;

/// Replaces every free name, and computes ahead what depends on no variable. Errors quote `text`.
Tree bind_tree(const NodePtr& root, const LookUp& look_up, std::string_view text);

}  // namespace tilesmith::expr
