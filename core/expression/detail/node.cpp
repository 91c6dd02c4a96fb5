#include "core/expression/detail/node.hpp"

#include <algorithm>

namespace tilesmith::expr {

NodePtr make_node(Node node) {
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
