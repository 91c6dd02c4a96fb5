#include "models/graph/formula.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/base/lists.hpp"
#include "models/functions.hpp"

namespace tilesmith::importing::graph {
namespace {

/// Python's. A call, a name or a number binds tightest.
int precedence_of(const Formula& formula) {
  static const std::map<std::string, int> levels{{"if", 0}, {"<", 1},  {"<=", 1}, {">", 1},
                                                 {">=", 1}, {"==", 1}, {"!=", 1}, {"+", 2},
                                                 {"-", 2},  {"*", 3},  {"/", 3},  {"**", 5}};
  if (formula.is_number() && std::signbit(formula.number)) return 4;
  return levels.contains(formula.op) ? levels.at(formula.op) : 6;
}

using Definition = double (*)(const double*);

const std::map<std::string, Definition>& definitions() {
  using X = const double*;
  static const std::map<std::string, Definition> all{
      {"+", [](X x) { return x[0] + x[1]; }},
      {"-", [](X x) { return x[0] - x[1]; }},
      {"*", [](X x) { return x[0] * x[1]; }},
      {"/", [](X x) { return x[0] / x[1]; }},
      {"**", [](X x) { return std::pow(x[0], x[1]); }},
      {"<", [](X x) { return x[0] < x[1] ? 1.0 : 0.0; }},
      {"<=", [](X x) { return x[0] <= x[1] ? 1.0 : 0.0; }},
      {">", [](X x) { return x[0] > x[1] ? 1.0 : 0.0; }},
      {">=", [](X x) { return x[0] >= x[1] ? 1.0 : 0.0; }},
      {"==", [](X x) { return x[0] == x[1] ? 1.0 : 0.0; }},
      {"!=", [](X x) { return x[0] != x[1] ? 1.0 : 0.0; }},
      {"if", [](X x) { return x[0] != 0 ? x[1] : x[2]; }},
      {"min", [](X x) { return std::isnan(x[1]) ? x[1] : std::min(x[0], x[1]); }},
      {"max", [](X x) { return std::isnan(x[1]) ? x[1] : std::max(x[0], x[1]); }},
      {"abs", [](X x) { return std::abs(x[0]); }},
      {"exp", [](X x) { return std::exp(x[0]); }},
      {"log", [](X x) { return std::log(x[0]); }},
      {"sqrt", [](X x) { return std::sqrt(x[0]); }},
      {"erf", [](X x) { return std::erf(x[0]); }},
      {"floor", [](X x) { return std::floor(x[0]); }},
      {"ceil", [](X x) { return std::ceil(x[0]); }},
      {"round", [](X x) { return std::nearbyint(x[0]); }},
      {"sin", [](X x) { return std::sin(x[0]); }},
      {"cos", [](X x) { return std::cos(x[0]); }}};
  return all;
}

}  // namespace

Formula Formula::input(std::size_t place) {
  Formula formula(0);
  formula.variable = static_cast<int>(place);
  return formula;
}

bool Formula::is_activation() const {
  return activations().contains(op);
}

bool Formula::is_comparison() const {
  return precedence_of(*this) == 1;
}

std::optional<double> Formula::factor_of(const Formula& x) const {
  if (*this == x) return 1;
  if (op == "*" && arguments[0].is_number() && arguments[1] == x) return arguments[0].number;
  if ((op != "*" && op != "/") || arguments[0] != x || !arguments[1].is_number()) return std::nullopt;
  return op == "*" ? arguments[1].number : 1 / arguments[1].number;
}

std::size_t Formula::operations() const {
  std::size_t count = op.empty() ? 0 : 1;
  for (const Formula& argument : arguments) count += argument.operations();
  return count;
}

bool Formula::any_of(const std::function<bool(const Formula&)>& test) const {
  return test(*this) ||
         std::ranges::any_of(arguments, [&](const Formula& each) { return each.any_of(test); });
}

bool Formula::uses(std::size_t place) const {
  return any_of([&](const Formula& each) { return each.variable == static_cast<int>(place); });
}

Formula Formula::with(const std::vector<Formula>& values) const {
  if (op.empty()) return is_number() ? *this : values.at(variable);
  return {op, transformed(arguments, [&](const Formula& each) { return each.with(values); })};
}

std::string Formula::text(const std::vector<std::string>& names) const {
  if (op.empty()) return is_number() ? fmt::format("{}", static_cast<float>(number)) : names.at(variable);
  const int level = precedence_of(*this);
  const auto part = [&](std::size_t place, int least) {
    const std::string words = arguments[place].text(names);
    return precedence_of(arguments[place]) < least ? "(" + words + ")" : words;
  };
  if (op == "if") return fmt::format("{} if {} else {}", part(1, 1), part(0, 1), part(2, 1));
  const bool chains = level == 2 || level == 3;
  if (level < 6) return fmt::format("{} {} {}", part(0, chains ? level : level + 1), op, part(1, level + 1));
  return fmt::format(
      "{}({})", op,
      fmt::join(transformed(arguments, [&](const Formula& each) { return each.text(names); }), ", "));
}

std::vector<double> Formula::evaluate(const std::vector<std::vector<float>>& variables,
                                      std::size_t count) const {
  if (variable >= 0) return {variables.at(variable).begin(), variables[variable].end()};
  std::vector<double> values(count, number);
  if (is_number()) return values;
  const auto columns =
      transformed(arguments, [&](const Formula& each) { return each.evaluate(variables, count); });
  if (is_activation()) return transformed(columns[0], activations().at(op));
  const Definition definition = definitions().at(op);
  std::vector<double> row(columns.size());
  for (std::size_t place = 0; place < count; ++place) {
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = columns[i][place];
    values[place] = definition(row.data());
  }
  return values;
}

Formula operator+(const Formula& a, const Formula& b) {
  return call("+", a, b);
}

Formula operator-(const Formula& a, const Formula& b) {
  return call("-", a, b);
}

Formula operator*(const Formula& a, const Formula& b) {
  return call("*", a, b);
}

Formula operator/(const Formula& a, const Formula& b) {
  return call("/", a, b);
}

}  // namespace tilesmith::importing::graph
