#include "core/expression/detail/evaluator.hpp"

#include <fmt/format.h>

#include <optional>
#include <utility>

#include "core/base/text.hpp"
#include "core/expression/detail/numbers.hpp"

namespace tilesmith::expr {
namespace {

bool is_range_call(const Node& node) {
  return node.kind == Node::Kind::call && node.function == Function::range;
}

bool can_be_streamed(const Node& node) {
  using enum Node::Kind;
  return node.kind == list || node.kind == comprehension || node.kind == generator || is_range_call(node);
}

[[noreturn]] void refuse_missing_value(const Node& node) {
  if (node.kind == Node::Kind::variable) throw ExpressionError("it uses a parameter that has no value here");
  throw ExpressionError(fmt::format("'{}' has no value here", shorten(node.value.as_string(), 60)));
}

}  // namespace

/// Most nodes are leaves, so they are kept apart from the large switch and can be inlined.
inline Value Evaluator::value_of(const Node& node, const Loop* loop) {
  budget_.spend(1);
  if (node.kind == Node::Kind::constant) return node.value;
  if (node.kind == Node::Kind::variable && node.index < variables_.size()) return variables_[node.index];
  return operation(node, loop);
}

Value Evaluator::evaluate(const Node& root) {
  return value_of(root, nullptr);
}

Value Evaluator::operation(const Node& node, const Loop* loop) {
  using Kind = Node::Kind;
  switch (node.kind) {
    case Kind::local:
      for (std::size_t i = 0; i < node.index; ++i) loop = loop->outer;
      return loop->value;
    case Kind::alias:
      return alias(node);
    case Kind::negate:
      return expr::value_of(-number_of(value_of(*node.children[0], loop)));
    case Kind::plus:
      return expr::value_of(number_of(value_of(*node.children[0], loop)));
    case Kind::logical_not:
      return !value_of(*node.children[0], loop).truthy();
    case Kind::arithmetic:
      return arithmetic(node, loop);
    case Kind::comparison:
      return comparison(node, loop);
    case Kind::logical_and:
      return first_with_truth(false, node, loop);
    case Kind::logical_or:
      return first_with_truth(true, node, loop);
    case Kind::conditional:
      return conditional(node, loop);
    case Kind::subscript:
      return subscript(node, loop);
    case Kind::call:
      return call(node, loop);
    case Kind::list:
    case Kind::comprehension:
    case Kind::generator:
      return collect(node, loop);
    default:
      refuse_missing_value(node);
  }
}

template <typename Visit>
bool Evaluator::for_each(const Node& sequence, const Loop* loop, const Visit& visit) {
  if (sequence.kind == Node::Kind::generator) return run_clause(*sequence.children[0], loop, visit);
  if (sequence.kind != Node::Kind::list && sequence.kind != Node::Kind::comprehension) {
    return for_each_ready(sequence, loop, visit);
  }
  // Python makes the whole list first, so an error in it counts even after the reader has seen enough.
  bool wanted = true;
  const auto offer = [&](const Value& value) {
    wanted = wanted && visit(value);
    return true;
  };
  if (sequence.kind == Node::Kind::comprehension) {
    run_clause(*sequence.children[0], loop, offer);
  } else {
    for (const NodePtr& element : sequence.children) offer(value_of(*element, loop));
  }
  return wanted;
}

/// Finishes evaluating `sequence` before the first visit, so that a loop's body is not stacked on top of it.
template <typename Visit>
bool Evaluator::for_each_ready(const Node& sequence, const Loop* loop, const Visit& visit) {
  const auto visit_all = [&](const auto& values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      budget_.spend(1);
      if (!visit(values[i])) return false;
    }
    return true;
  };
  if (is_range_call(sequence)) return visit_all(range(sequence, loop));
  const Value elements = elements_of(value_of(sequence, loop), budget_);
  return visit_all(elements.as_list());
}

template <typename Visit>
bool Evaluator::run_clause(const Node& clause, const Loop* loop, const Visit& visit) {
  if (clause.kind == Node::Kind::loop) {
    return for_each_ready(*clause.children[0], loop, [&](const Value& value) -> bool {
      const Loop inner{value, loop};
      return run_clause(*clause.children[1], &inner, visit);
    });
  }
  if (clause.kind == Node::Kind::filter) {
    return !value_of(*clause.children[0], loop).truthy() || run_clause(*clause.children[1], loop, visit);
  }
  return visit(value_of(clause, loop));
}

Value Evaluator::alias(const Node& node) {
  const Node* const outer = std::exchange(current_alias_, &node);
  Value value = value_of(*node.children[0], nullptr);
  current_alias_ = outer;
  return value;
}

Value Evaluator::arithmetic(const Node& node, const Loop* loop) {
  Value result = value_of(*node.children[0], loop);
  for (std::size_t i = 0; i < node.operators.size(); ++i) {
    result = calculate(node.operators[i], result, value_of(*node.children[i + 1], loop), budget_);
  }
  return result;
}

bool Evaluator::comparison(const Node& node, const Loop* loop) {
  Value left = value_of(*node.children[0], loop);
  for (std::size_t i = 0; i < node.operators.size(); ++i) {
    const Operator op = node.operators[i];
    const Node& operand = *node.children[i + 1];
    const bool is_last = i + 1 == node.operators.size();
    if ((op == Operator::in || op == Operator::not_in) && is_last && can_be_streamed(operand)) {
      return is_member(left, operand, loop) == (op == Operator::in);
    }
    Value right = value_of(operand, loop);
    if (!compare(op, left, right, budget_)) return false;
    left = std::move(right);
  }
  return true;
}

bool Evaluator::is_member(const Value& item, const Node& sequence, const Loop* loop) {
  return !for_each(sequence, loop,
                   [&](const Value& value) { return compare(Operator::not_equal, item, value, budget_); });
}

/// The first operand whose truth is `truth`, or else the last.
Value Evaluator::first_with_truth(bool truth, const Node& node, const Loop* loop) {
  for (std::size_t i = 0; i + 1 < node.children.size(); ++i) {
    Value value = value_of(*node.children[i], loop);
    if (value.truthy() == truth) return value;
  }
  return value_of(*node.children.back(), loop);
}

Value Evaluator::conditional(const Node& node, const Loop* loop) {
  std::size_t i = 0;
  while (i + 1 < node.children.size() && !value_of(*node.children[i + 1], loop).truthy()) i += 2;
  return value_of(*node.children[i], loop);
}

Value Evaluator::subscript(const Node& node, const Loop* loop) {
  const Node& sequence = *node.children[0];
  if (sequence.kind != Node::Kind::list) {
    const Value elements = elements_of(value_of(sequence, loop), budget_);
    return elements.as_list()[position(value_of(*node.children[1], loop), elements.as_list().size())];
  }
  const std::size_t wanted = position(value_of(*node.children[1], loop), sequence.children.size());
  Value chosen;
  for (std::size_t i = 0; i < sequence.children.size(); ++i) {
    Value value = value_of(*sequence.children[i], loop);
    if (i == wanted) chosen = std::move(value);
  }
  return chosen;
}

Value Evaluator::collect(const Node& sequence, const Loop* loop) {
  ListBuilder list(budget_);
  for_each(sequence, loop, [&](const Value& value) {
    list.add(value);
    return true;
  });
  return list.finish();
}

Value Evaluator::call(const Node& node, const Loop* loop) {
  const auto argument = [&](std::size_t i) {
    Value value = value_of(*node.children[i], loop);
    if (value.is_string()) budget_.spend(value.as_string().size());  // int() and float() read all of it.
    return value;
  };
  switch (node.function) {
    case Function::abs:
      return expr::value_of(abs(number_of(argument(0))));
    case Function::all:
      return !has_element_with_truth(false, *node.children[0], loop);
    case Function::any:
      return has_element_with_truth(true, *node.children[0], loop);
    case Function::ceil_div: {
      const Value a = argument(0), b = argument(1);
      const Number dividend = number_of(a), divisor = number_of(b);
      if (!divisor.is_true()) refuse_zero_divisor();
      return expr::value_of(ceil_div(dividend, divisor));
    }
    case Function::to_float:
      return to_float(argument(0));
    case Function::to_int:
      return to_int(argument(0));
    case Function::len:
      return static_cast<std::int64_t>(elements_of(argument(0), budget_).as_list().size());
    case Function::list:
      return node.children.empty() ? Value(Value::List{}) : elements_of(argument(0), budget_);
    case Function::max:
      return extreme(Operator::greater, node, loop);
    case Function::min:
      return extreme(Operator::less, node, loop);
    case Function::sum:
      return sum(node, loop);
    case Function::range:
      break;
  }
  return collect(node, loop);
}

bool Evaluator::has_element_with_truth(bool truth, const Node& sequence, const Loop* loop) {
  return !for_each(sequence, loop, [truth](const Value& value) { return value.truthy() != truth; });
}

Value Evaluator::extreme(Operator beats, const Node& node, const Loop* loop) {
  std::optional<Value> best;
  const auto consider = [&](const Value& value) {
    if (!best || compare(beats, value, *best, budget_)) best = value;
    return true;
  };
  if (node.children.size() == 1) {
    for_each(*node.children[0], loop, consider);
  } else {
    for (const NodePtr& argument : node.children) consider(value_of(*argument, loop));
  }
  if (!best)
    throw ExpressionError("an empty list has no min() or max(); add a fallback, as in `max(values + [0])`");
  return *best;
}

Value Evaluator::sum(const Node& node, const Loop* loop) {
  Value total = node.children.size() == 2 ? value_of(*node.children[1], loop) : Value(0);
  if (total.is_string()) throw ExpressionError("sum() does not join strings; use `+`");
  for_each(*node.children[0], loop, [&](const Value& value) {
    total = calculate(Operator::add, total, value, budget_);
    return true;
  });
  return total;
}

Range Evaluator::range(const Node& node, const Loop* loop) {
  Value bounds[] = {0, 0, 1};
  Value* next = node.children.size() == 1 ? &bounds[1] : &bounds[0];
  for (const NodePtr& argument : node.children) *next++ = value_of(*argument, loop);
  return Range(bounds[0], bounds[1], bounds[2]);
}

}  // namespace tilesmith::expr
