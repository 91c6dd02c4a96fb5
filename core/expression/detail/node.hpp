#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "core/expression/detail/functions.hpp"
#include "core/expression/detail/operators.hpp"
#include "core/expression/value.hpp"

namespace tilesmith::expr {

struct Node;
using NodePtr = std::shared_ptr<const Node>;

/// A node of a syntax tree. Trees are immutable and share their parts. A run of operators of one precedence
/// is a single node, so a long flat expression makes a wide tree and not a tall one.
struct Node {
  enum class Kind : std::uint8_t {
    constant,       ///< `value`
    name,           ///< Still free. `value` is its spelling, and `index` its offset in the text.
    variable,       ///< The scope's variable number `index`.
    local,          ///< The variable of the loop that is `index` loops out from here.
    alias,          ///< {definition}. `value` is the text "NAME = DEFINITION", for messages.
    negate,         ///< {operand}
    plus,           ///< {operand}
    logical_not,    ///< {operand}
    arithmetic,     ///< {operands...}, with `operators` between them.
    comparison,     ///< {operands...}, with `operators` between them.
    logical_and,    ///< {operands...}
    logical_or,     ///< {operands...}
    conditional,    ///< {result, condition, result, condition, ..., otherwise}
    subscript,      ///< {sequence, index}
    call,           ///< {arguments...} of `function`.
    list,           ///< {elements...}
    comprehension,  ///< {loop}
    generator,      ///< {loop}. Unlike a comprehension, it stops when its reader has seen enough.
    loop,    ///< {sequence, body}. `value` spells the variable. A body is a loop, a filter or an element.
    filter,  ///< {condition, body}
  };

  Kind kind = Kind::constant;
  Function function{};
  std::size_t index = 0;
  Value value{};
  std::vector<NodePtr> children{};
  std::vector<Operator> operators{};

  // Set by make_node.
  int height = 1;
  bool reads_scope = false;     ///< There is a name or a variable in this tree.
  std::size_t outer_loops = 0;  ///< How many loops out from this node its tree reads.
};

/// Refuses a tree that is taller than `max_height`.
inline NodePtr make_node(Node node) {
  node.height = 1;
  node.reads_scope = node.kind == Node::Kind::name || node.kind == Node::Kind::variable;
  node.outer_loops = node.kind == Node::Kind::local ? node.index + 1 : 0;
  for (const NodePtr& child : node.children) {
    const bool is_body = node.kind == Node::Kind::loop && &child == &node.children.back();
    node.height = std::max(node.height, child->height + 1);
    node.reads_scope |= child->reads_scope;
    node.outer_loops = std::max(node.outer_loops, child->outer_loops - (is_body && child->outer_loops > 0));
  }
  if (node.height > max_height) refuse_tall_tree();
  return std::make_shared<const Node>(std::move(node));
}

}  // namespace tilesmith::expr
