#include "core/expression/detail/limits.hpp"

#include <fmt/format.h>

namespace tilesmith::expr {

void refuse_long_string() {
  throw ExpressionError(
      fmt::format("a string is over the limit of {} KiB; shorten it", max_string_bytes >> 10));
}

void refuse_long_list() {
  throw ExpressionError(
      "a list is over the limit of a million values; use a narrower range or a larger step");
}

void refuse_deep_list() {
  throw ExpressionError(fmt::format("lists nest over the limit of {} levels; flatten them", max_nesting));
}

void refuse_tall_tree() {
  throw ExpressionError(fmt::format(
      "operations and the names that they use nest over the limit of {} levels; shorten the chain",
      max_height));
}

void StepBudget::refuse() {
  throw ExpressionError(fmt::format(
      "evaluation is over the limit of {} million steps; simplify the expression", max_steps / 1'000'000));
}

void ListBuilder::add(Value value) {
  // Keeps all the lists of one evaluation to a few times the largest that is allowed.
  constexpr std::size_t steps_to_store = 4;
  budget_.spend(steps_to_store);
  weight_ += value.weight();
  if (weight_ > max_list_values) refuse_long_list();
  if (value.depth() >= max_nesting) refuse_deep_list();
  values_.push_back(std::move(value));
}

void ListBuilder::add_all(const Value::List& values) {
  for (const Value& value : values) add(value);
}

}  // namespace tilesmith::expr
