#include <algorithm>
#include <unordered_map>

#include "core/base/lists.hpp"
#include "core/expression/detail/evaluator.hpp"
#include "core/expression/detail/passes.hpp"

namespace tilesmith::expr {
namespace {

using Form = Residual::Kind;
using Residuals = std::vector<Residual>;

/// No failure of the expression, so it is not left for run time.
class Unsupported : public ExpressionError {
 public:
  Unsupported()
      : ExpressionError(
            "the size decides a string or the length of a list here, which an export cannot follow; use "
            "arithmetic") {}
};

class Specializer {
 public:
  Specializer(std::span<const Value> variables, const Unknowns& unknowns)
      : variables_(variables), unknowns_(unknowns) {}

  /// An error may sit in a branch that is never taken, so it fails only when it is reached.
  Residual reduce(const Node& node) {
    budget_.spend(kStepsForANode);
    try {
      if (node.outer_loops == 0 && !reads_unknown(node)) return {.value = evaluate(node)};
      return reduce_by_kind(node);
    } catch (const Unsupported&) {
      throw;
    } catch (const ExpressionError& error) {
      if (budget_.exhausted()) throw;
      return {.kind = Form::failure, .name = error.what()};
    }
  }

 private:
  static constexpr std::int64_t kStepsForANode = max_steps / 10'000;  // Bounds the generated code.

  Value evaluate(const Node& node) { return Evaluator(variables_, budget_).evaluate(node); }

  bool reads_unknown(const Node& node) {
    if (node.kind == Node::Kind::variable) return unknowns_.contains(node.index);
    if (const auto known = reads_unknown_.find(&node); known != reads_unknown_.end()) return known->second;
    const bool reads =
        std::ranges::any_of(node.children, [this](const NodePtr& child) { return reads_unknown(*child); });
    return reads_unknown_[&node] = reads;
  }

  Residual reduce_by_kind(const Node& node) {
    using enum Node::Kind;
    switch (node.kind) {
      case variable:
        return {.kind = Form::variable, .name = unknowns_.at(node.index)};
      case local:
        return locals_[locals_.size() - 1 - node.index];
      case alias:
        return reduce(*node.children[0]);
      case plus:
        return binary(Operator::add, {.value = 0}, reduce(*node.children[0]));
      case negate:
      case logical_not:
        return apply(node, Form::prefix, node.kind == negate ? "-" : "not", reduce_all(node));
      case arithmetic:
        return reduce_arithmetic(node);
      case comparison:
        return reduce_comparison(node);
      case logical_and:
      case logical_or:
        return join(node.kind == logical_and, reduce_all(node));
      case conditional:
        return reduce_conditional(node, 0);
      case subscript:
        return reduce_subscript(node);
      case call:
        return reduce_call(node);
      default:
        return {.value = transformed(elements(node), known)};
    }
  }

  Residuals reduce_all(const Node& node) {
    return transformed(node.children, [this](const NodePtr& child) { return reduce(*child); });
  }

  static const Value& known(const Residual& residual) {
    if (residual.kind == Form::failure) throw ExpressionError(residual.name);
    if (!residual.is_constant()) throw Unsupported();
    return residual.value;
  }

  static Residual form(Form kind, std::string_view name, Residuals operands) {
    for (const Residual& operand : operands) {
      if (operand.is_constant() && !operand.value.is_number()) throw Unsupported();
    }
    return {.kind = kind, .name = std::string(name), .operands = std::move(operands)};
  }

  /// Does what `like` does, if the operands are known.
  Residual apply(const Node& like, Form kind, std::string_view name, Residuals operands) {
    if (!std::ranges::all_of(operands, &Residual::is_constant)) return form(kind, name, std::move(operands));
    Node node{.kind = like.kind, .function = like.function, .operators = like.operators};
    for (const Residual& operand : operands) node.children.push_back(make_node({.value = operand.value}));
    return {.value = evaluate(node)};
  }

  Residual binary(Operator op, Residual a, Residual b) {
    const Node like{.kind = op < Operator::equal ? Node::Kind::arithmetic : Node::Kind::comparison,
                    .operators = {op}};
    return apply(like, Form::infix, spelling(op), {std::move(a), std::move(b)});
  }

  /// `and` or `or` over at least one operand.
  static Residual join(bool is_and, Residuals operands) {
    Residual result = std::move(operands.back());
    for (auto left = operands.rbegin() + 1; left != operands.rend(); ++left) {
      if (!left->is_constant()) {
        result = form(Form::infix, is_and ? "and" : "or", {std::move(*left), std::move(result)});
      } else if (left->value.truthy() != is_and) {
        result = std::move(*left);
      }
    }
    return result;
  }

  static Residual choose(Residual condition, Residual yes, Residual no) {
    if (condition.is_constant()) return condition.value.truthy() ? std::move(yes) : std::move(no);
    return form(Form::choice, "", {std::move(condition), std::move(yes), std::move(no)});
  }

  Residual reduce_arithmetic(const Node& node) {
    Residual result = reduce(*node.children[0]);
    for (std::size_t i = 0; i < node.operators.size(); ++i)
      result = binary(node.operators[i], std::move(result), reduce(*node.children[i + 1]));
    return result;
  }

  Residual reduce_comparison(const Node& node) {
    Residuals links;
    for (std::size_t i = 0; i < node.operators.size(); ++i) {
      const Operator op = node.operators[i];
      const Residual left = reduce(*node.children[i]);
      const Node& right = *node.children[i + 1];
      const bool is_membership = op == Operator::in || op == Operator::not_in;
      if (!is_membership || (left.is_constant() && !reads_unknown(right) && right.outer_loops == 0)) {
        links.push_back(binary(op, left, reduce(right)));
      } else {
        Residuals tests{{.value = op == Operator::not_in}};
        for (Residual& item : elements(right))
          tests.push_back(
              binary(op == Operator::in ? Operator::equal : Operator::not_equal, left, std::move(item)));
        links.push_back(join(op == Operator::not_in, std::move(tests)));
      }
    }
    return join(true, std::move(links));
  }

  Residual reduce_conditional(const Node& node, std::size_t from) {
    if (from + 1 == node.children.size()) return reduce(*node.children[from]);
    return choose(reduce(*node.children[from + 1]), reduce(*node.children[from]),
                  reduce_conditional(node, from + 2));
  }

  Residual reduce_subscript(const Node& node) {
    Residuals items = elements(*node.children[0]);
    const Residual index = reduce(*node.children[1]);
    if (index.is_constant()) return items[position(index.value, items.size())];
    const auto count = static_cast<std::int64_t>(items.size());
    Residual result{.kind = Form::failure, .name = "the index is out of range"};
    for (std::int64_t i = count - 1; i >= 0; --i) {
      const Residual hit = join(false, {binary(Operator::equal, index, {.value = i}),
                                        binary(Operator::equal, index, {.value = i - count})});
      result = choose(hit, std::move(items[i]), std::move(result));
    }
    return result;
  }

  Residual reduce_call(const Node& node) {
    const std::string_view name = signatures.at(static_cast<std::size_t>(node.function)).name;
    switch (node.function) {
      case Function::all:
      case Function::any: {
        const bool is_all = node.function == Function::all;
        Residuals truths{{.value = is_all}};
        for (Residual& item : elements(*node.children[0]))
          truths.push_back(choose(std::move(item), {.value = true}, {.value = false}));
        return join(is_all, std::move(truths));
      }
      case Function::len:
        return {.value = static_cast<std::int64_t>(elements(*node.children[0]).size())};
      case Function::max:
      case Function::min:
        return reduce_extreme(node, name);
      case Function::sum: {
        Residual total = node.children.size() == 2 ? reduce(*node.children[1]) : Residual{.value = 0};
        for (Residual& item : elements(*node.children[0]))
          total = binary(Operator::add, std::move(total), std::move(item));
        return total;
      }
      case Function::list:
      case Function::range: {
        Residuals operands = reduce_all(node);
        std::ranges::for_each(operands, known);
        return apply(node, Form::call, name, std::move(operands));
      }
      default:
        return apply(node, Form::call, name, reduce_all(node));
    }
  }

  Residual reduce_extreme(const Node& node, std::string_view name) {
    Residuals items = node.children.size() == 1 ? elements(*node.children[0]) : reduce_all(node);
    if (items.empty()) throw ExpressionError("an empty list has no min() or max()");
    Residual result = std::move(items.front());
    for (std::size_t i = 1; i < items.size(); ++i)
      result = apply(node, Form::call, name, {std::move(result), std::move(items[i])});
    return result;
  }

  /// The elements of a sequence whose length is known, although they may not be.
  Residuals elements(const Node& node) {
    using enum Node::Kind;
    if (node.kind == alias) return elements(*node.children[0]);
    if (node.kind == list) return reduce_all(node);
    Residuals items;
    if (node.kind == comprehension || node.kind == generator) {
      unroll(*node.children[0], items);
    } else {
      const Value values = elements_of(known(reduce(node)), budget_);
      for (const Value& value : values.as_list()) items.push_back({.value = value});
    }
    return items;
  }

  void unroll(const Node& clause, Residuals& items) {
    if (clause.kind == Node::Kind::loop) {
      const std::size_t depth = locals_.size();
      for (Residual& item : elements(*clause.children[0])) {
        locals_.push_back(std::move(item));
        try {
          unroll(*clause.children[1], items);
        } catch (const ExpressionError&) {
          locals_.resize(depth);
          throw;
        }
        locals_.resize(depth);
      }
    } else if (clause.kind != Node::Kind::filter) {
      items.push_back(reduce(clause));
    } else if (known(reduce(*clause.children[0])).truthy()) {
      unroll(*clause.children[1], items);
    }
  }

  std::span<const Value> variables_;
  const Unknowns& unknowns_;
  StepBudget budget_{max_steps};
  Residuals locals_;  ///< The variables of the running loops, the innermost last.
  std::unordered_map<const Node*, bool> reads_unknown_;
};

}  // namespace

Residual specialize_tree(const Node& root, std::span<const Value> variables, const Unknowns& unknowns) {
  Residual residual = Specializer(variables, unknowns).reduce(root);
  if (residual.kind == Form::failure) throw ExpressionError(residual.name);
  return residual;
}

}  // namespace tilesmith::expr
