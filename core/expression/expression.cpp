#include "core/expression/expression.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "core/expression/detail/evaluator.hpp"
#include "core/expression/detail/passes.hpp"
#include "core/expression/detail/quote.hpp"

namespace tilesmith {

struct Expression::Data {
  std::string text;
  expr::Tree tree;
};

Expression::Expression() {
  static const Expression zero{Value(0)};
  data_ = zero.data_;
}

Expression::Expression(const Value& constant)
    : Expression(Data{constant.repr(), {.root = expr::make_node({.value = constant})}}) {}

Expression::Expression(Data data) : data_(std::make_shared<const Data>(std::move(data))) {}

Expression Expression::parse(std::string_view text) {
  return Expression(Data{std::string(text), expr::resolve_loop_variables(expr::parse_tree(text))});
}

const std::string& Expression::text() const {
  return data_->text;
}

std::vector<std::string> Expression::names() const {
  return data_->tree.names;
}

const std::vector<std::size_t>& Expression::variables() const {
  return data_->tree.variables;
}

Expression Expression::bind(const Scope& scope) const {
  const auto look_up = [&scope](const std::string& name) {
    using Kind = expr::Node::Kind;
    const auto found = scope.meanings_.find(name);
    if (found == scope.meanings_.end()) {
      std::vector<std::string> known;
      for (const auto& entry : scope.meanings_) known.push_back(entry.first);
      std::erase(known, "");  // A variable that only holds a place.
      throw ExpressionError(fmt::format("unknown name '{}'; {}", shorten(name, 60), suggestion(name, known)));
    }
    if (const auto* constant = std::get_if<Value>(&found->second))
      return expr::make_node({.value = *constant});
    if (const auto* index = std::get_if<std::size_t>(&found->second)) {
      return expr::make_node({.kind = Kind::variable, .index = *index});
    }
    const Data& alias = *std::get<Expression>(found->second).data_;
    return expr::make_node(
        {.kind = Kind::alias, .value = name + " = " + alias.text, .children = {alias.tree.root}});
  };
  return Expression(Data{text(), expr::bind_tree(data_->tree.root, look_up, text())});
}

Value Expression::evaluate(std::span<const Value> variables) const {
  expr::StepBudget budget(expr::max_steps);
  expr::Evaluator evaluator(variables, budget);
  try {
    return evaluator.evaluate(*data_->tree.root);
  } catch (const ExpressionError& error) {
    throw expr::error_in(text(), evaluator.current_alias(), error.what());
  }
}

Interval Expression::bounds(std::span<const Interval> variables) const {
  return expr::bounds_of(*data_->tree.root, variables);
}

Residual Expression::specialize(std::span<const Value> variables, const Unknowns& unknowns) const {
  try {
    return expr::specialize_tree(*data_->tree.root, variables, unknowns);
  } catch (const ExpressionError& error) {
    throw expr::error_in(text(), nullptr, error.what());
  }
}

void Scope::define_constant(const std::string& name, Value value) {
  meanings_[name].emplace<Value>(std::move(value));
}

std::size_t Scope::define_variable(const std::string& name) {
  return meanings_[name].emplace<std::size_t>(variable_count_++);
}

void Scope::define_alias(const std::string& name, Expression expression) {
  meanings_[name].emplace<Expression>(std::move(expression));
}

}  // namespace tilesmith
