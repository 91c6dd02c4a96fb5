#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/expression/interval.hpp"
#include "core/expression/residual.hpp"

namespace tilesmith {

class Scope;

/// A parsed expression in the subset of Python that docs/expressions.md gives. Cheap to copy, and safe to
/// evaluate from several threads. Every ExpressionError that it throws quotes its text.
class Expression {
 public:
  /// The constant 0.
  Expression();
  explicit Expression(const Value& constant);
  static Expression parse(std::string_view text);

  const std::string& text() const;

  /// The free names, in order of first use. Empty once bound.
  std::vector<std::string> names() const;

  /// Resolves every free name. An unknown one is an error that suggests the nearest.
  Expression bind(const Scope& scope) const;

  /// The variables that a bound expression reads, through aliases too: ascending and without repeats.
  const std::vector<std::size_t>& variables() const;

  /// `variables[i]` is the value of the scope's i-th variable. A name that is still free is an error.
  Value evaluate(std::span<const Value> variables = {}) const;

  /// Holds whatever `evaluate` can give while each variable stays in its interval.
  Interval bounds(std::span<const Interval> variables) const;

  /// Evaluates all that does not depend on `unknowns`, whose entries in `variables` are ignored.
  Residual specialize(std::span<const Value> variables, const Unknowns& unknowns) const;

 private:
  struct Data;
  explicit Expression(Data data);

  std::shared_ptr<const Data> data_;
};

/// What names mean. A later definition of a name hides an earlier one.
class Scope {
 public:
  void define_constant(const std::string& name, Value value);

  /// Variables are numbered from 0 in the order in which they are defined. Returns the number.
  std::size_t define_variable(const std::string& name);

  /// Names an unbound expression. Aliases may use each other in any order; a cycle is an error at `bind`.
  void define_alias(const std::string& name, Expression expression);

  bool defines(const std::string& name) const { return meanings_.contains(name); }

 private:
  friend class Expression;
  std::map<std::string, std::variant<Value, std::size_t, Expression>> meanings_;
  std::size_t variable_count_ = 0;
};

}  // namespace tilesmith
