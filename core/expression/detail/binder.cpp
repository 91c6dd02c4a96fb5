#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "core/base/text.hpp"
#include "core/expression/detail/evaluator.hpp"
#include "core/expression/detail/passes.hpp"
#include "core/expression/detail/quote.hpp"

namespace tilesmith::expr {
namespace {

class LoopVariableResolver {
 public:
  NodePtr resolve(const NodePtr& node) {
    if (!node->reads_scope) return node;
    if (node->kind == Node::Kind::name) return resolve_name(node);
    Node copy = *node;
    if (node->kind == Node::Kind::loop) {
      copy.children[0] = resolve(node->children[0]);
      loops_.push_back(node->value.as_string());
      copy.children[1] = resolve(node->children[1]);
      loops_.pop_back();
    } else {
      for (NodePtr& child : copy.children) child = resolve(child);
    }
    return make_node(std::move(copy));
  }

  std::vector<std::string> free_names() {
    // A comprehension is walked from its clauses to its element, which is not the order of the text.
    std::ranges::sort(free_, {}, [](const Node* name) { return name->index; });
    std::vector<std::string> names;
    std::unordered_set<std::string_view> seen;
    for (const Node* name : free_) {
      if (seen.insert(name->value.as_string()).second) names.push_back(name->value.as_string());
    }
    return names;
  }

 private:
  NodePtr resolve_name(const NodePtr& node) {
    const auto loop = std::find(loops_.rbegin(), loops_.rend(), node->value.as_string());
    if (loop != loops_.rend()) {
      return make_node(
          {.kind = Node::Kind::local, .index = static_cast<std::size_t>(loop - loops_.rbegin())});
    }
    free_.push_back(node.get());
    return node;
  }

  std::vector<std::string_view> loops_;
  std::vector<const Node*> free_;
};

class NameBinder {
 public:
  explicit NameBinder(const LookUp& look_up) : look_up_(look_up) {}

  NodePtr bind(const NodePtr& node) {
    // The height of the result is checked on the way up, too late to protect the stack.
    if (++depth_ > max_height) refuse_tall_tree();
    NodePtr bound = bind_by_kind(node);
    --depth_;
    return bound;
  }

  std::vector<std::size_t> variables() const { return {variables_.begin(), variables_.end()}; }
  const Node* current_alias() const { return current_alias_; }

 private:
  /// Folding is for the small tables and sizes in rules. Anything larger is left until it is asked for.
  static constexpr std::int64_t folding_steps = 20'000;

  NodePtr bind_by_kind(const NodePtr& node) {
    if (node->kind == Node::Kind::name) return bind_by_kind(meaning_of(node->value.as_string()));
    if (node->kind == Node::Kind::alias) return bind_alias(node);
    if (node->kind == Node::Kind::variable) variables_.insert(node->index);
    return node->children.empty() ? fold(node) : bind_children(*node);
  }

  NodePtr bind_children(Node node) {
    for (NodePtr& child : node.children) child = bind(child);
    return fold(make_node(std::move(node)));
  }

  const NodePtr& meaning_of(const std::string& name) {
    NodePtr& meaning = meanings_[name];
    if (!meaning) meaning = look_up_(name);
    return meaning;
  }

  /// Binds each alias once, however often it is used.
  NodePtr bind_alias(const NodePtr& alias) {
    const auto [entry, is_new] = bound_aliases_.try_emplace(alias.get());
    NodePtr& bound = entry->second;
    if (!is_new && !bound) refuse_cycle(*alias);
    if (is_new) {
      const Node* const outer = std::exchange(current_alias_, alias.get());
      bound = bind_children(*alias);
      current_alias_ = outer;
    }
    return bound;
  }

  [[noreturn]] static void refuse_cycle(const Node& alias) {
    throw ExpressionError(
        fmt::format("\"{}\" depends on itself; break the cycle", shorten(alias.value.as_string(), 100)));
  }

  NodePtr fold(NodePtr node) {
    using enum Node::Kind;
    const bool is_foldable = node->kind != constant && node->kind != loop && node->kind != filter;
    if (!is_foldable || node->reads_scope || node->outer_loops > 0 || budget_.exhausted()) return node;
    try {
      return make_node({.value = Evaluator({}, budget_).evaluate(*node)});
    } catch (const ExpressionError&) {
      return node;  // It may sit in a branch that is never taken, so it fails only when it is reached.
    }
  }

  const LookUp& look_up_;
  std::unordered_map<std::string, NodePtr> meanings_;
  std::unordered_map<const Node*, NodePtr> bound_aliases_;  ///< Null while one is being bound.
  std::set<std::size_t> variables_;
  const Node* current_alias_ = nullptr;
  StepBudget budget_{folding_steps};
  int depth_ = 0;
};

}  // namespace

Tree resolve_loop_variables(const NodePtr& root) {
  LoopVariableResolver resolver;
  return {.root = resolver.resolve(root), .names = resolver.free_names()};
}

Tree bind_tree(const NodePtr& root, const LookUp& look_up, std::string_view text) {
  NameBinder binder(look_up);
  try {
    return {.root = binder.bind(root), .variables = binder.variables()};
  } catch (const ExpressionError& error) {
    throw error_in(text, binder.current_alias(), error.what());
  }
}

}  // namespace tilesmith::expr
