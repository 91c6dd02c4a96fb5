#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/expression/detail/node.hpp"
#include "core/expression/interval.hpp"
#include "core/expression/residual.hpp"

// The passes that make a syntax tree or work on one, each in a file of its own.

namespace tilesmith::expr {

/// The syntax tree of `text`. Every name in it is still a `name` node, loop variables included.
NodePtr parse_tree(std::string_view text);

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

/// Holds every number that the tree can give. What is not understood gives an unbounded interval.
Interval bounds_of(const Node& node, std::span<const Interval> variables);

/// Throws an ExpressionError if a list's length or a string depends on an unknown.
Residual specialize_tree(const Node& root, std::span<const Value> variables, const Unknowns& unknowns);

}  // namespace tilesmith::expr
