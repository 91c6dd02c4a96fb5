#include "core/kernel/terms.hpp"

#include <algorithm>

#include "core/expression/detail/numbers.hpp"
#include "core/runtime/archive.hpp"

namespace tilesmith {

using runtime::Operation;

Terms::Term Terms::constant(runtime::Number number) {
  const auto [entry, is_new] = known_.try_emplace("=" + runtime::encode(number), formulas_.values.size());
  if (is_new) formulas_.values.push_back(number);
  return entry->second;
}

const runtime::Number* Terms::value(Term term) const {
  const bool varies = term <= runtime::kAlignment ||
                      std::ranges::binary_search(formulas_.steps, term, {}, &runtime::Formulas::Step::result);
  return varies ? nullptr : &formulas_.values[term];
}

Terms::Term Terms::apply(Operation operation, std::vector<Term> operands) {
  operands.resize(3, Term{operands.front()});
  const Term a = operands[0], b = operands[1], c = operands[2];
  if (value(a) != nullptr && value(b) != nullptr && value(c) != nullptr)
    return constant(runtime::apply(operation, *value(a), *value(b), *value(c)));
  const runtime::Formulas::Step step{operation, 0, a, b, c};
  const auto [entry, is_new] = known_.try_emplace(runtime::encode(step), formulas_.values.size());
  if (is_new) {
    formulas_.steps.push_back({operation, entry->second, a, b, c});
    formulas_.values.emplace_back();
  }
  return entry->second;
}

Terms::Term Terms::of(const Residual& residual) {
  // In the order of Operation. `>` and `>=` are `<` and `<=` turned round.
  static const std::vector<std::string> spellings{"+",     "-",   "*",      "/",   "//",  "%",
                                                  "**",    "==",  "!=",     "<",   "<=",  "and",
                                                  "or",    "",    "negate", "not", "abs", "ceil_div",
                                                  "float", "int", "max",    "min"};
  const auto& [kind, number, name, operands] = residual;
  if (kind == Residual::Kind::failure) return constant(runtime::Number::invalid());
  if (kind == Residual::Kind::variable)
    return name == "alignment" ? runtime::kAlignment : name == "length" ? runtime::kLength : runtime::kSize;
  if (kind == Residual::Kind::constant) return constant(expr::number_of(number));
  std::vector<Term> terms(operands.size());
  std::ranges::transform(operands, terms.begin(), [this](const Residual& operand) { return of(operand); });
  std::string spelling = name == "-" && operands.size() == 1 ? "negate" : name;
  if (name.starts_with('>')) {
    spelling[0] = '<';
    std::swap(terms[0], terms[1]);
  }
  return apply(static_cast<Operation>(std::ranges::find(spellings, spelling) - spellings.begin()), terms);
}

// The constants go first, so that they fold.
Terms::Term Terms::product(std::int64_t first, std::vector<Term> factors) {
  std::stable_partition(factors.begin(), factors.end(),
                        [this](Term factor) { return value(factor) != nullptr; });
  Term result = constant(first);
  for (const Term factor : factors)
    result = result == constant(1) ? factor : apply(Operation::multiply, {result, factor});
  return result;
}

}  // namespace tilesmith
