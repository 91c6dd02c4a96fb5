#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilesmith::importing::graph {

/// An expression over the elements of some tensors, in the language of `epilogue` and `expression`.
struct Formula {
  /// An operator such as "+" or "<", a function such as "relu", or "if" with a condition and two values.
  /// Empty for a number or a variable.
  std::string op;
  std::vector<Formula> arguments;
  double number = 0;
  int variable = -1;

  Formula(double value) : number(value) {}
  Formula(std::string name, std::vector<Formula> operands)
      : op(std::move(name)), arguments(std::move(operands)) {}
  static Formula input(std::size_t place);

  bool is_number() const { return op.empty() && variable < 0; }
  bool is_activation() const;
  bool is_comparison() const;
  /// The number by which it multiplies `x`, if that is all that it does.
  std::optional<double> factor_of(const Formula& x) const;
  std::size_t operations() const;
  bool any_of(const std::function<bool(const Formula&)>& test) const;
  bool uses(std::size_t place) const;

  /// With `values[i]` in the place of variable i.
  Formula with(const std::vector<Formula>& values) const;
  std::string text(const std::vector<std::string>& names) const;
  /// At each of `count` places of the variables' values.
  std::vector<double> evaluate(const std::vector<std::vector<float>>& variables, std::size_t count) const;

  bool operator==(const Formula&) const = default;
};

Formula operator+(const Formula& a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);
Formula operator/(const Formula& a, const Formula& b);

template <class... Arguments>
Formula call(const std::string& function, const Arguments&... arguments) {
  return {function, std::vector<Formula>{Formula(arguments)...}};
}

}  // namespace tilesmith::importing::graph
