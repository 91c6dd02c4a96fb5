#pragma once

#include <cstddef>
#include <cstdint>

#include "core/expression/value.hpp"

namespace tilesmith::expr {

inline constexpr std::size_t max_text_bytes = 1 << 20;
inline constexpr std::size_t max_string_bytes = 1 << 16;
inline constexpr std::size_t max_list_values = 1'000'000;
inline constexpr std::int64_t max_steps = 20'000'000;

/// Of brackets and prefix operators in one text, and of lists in one value.
inline constexpr int max_nesting = 64;

/// Of a syntax tree with its aliases filled in. Every walk over a tree recurses, so this bounds the stack.
inline constexpr int max_height = 1000;

[[noreturn]] void refuse_long_string();
[[noreturn]] void refuse_long_list();
[[noreturn]] void refuse_deep_list();
[[noreturn]] void refuse_tall_tree();

/// The steps that an evaluation may still take. Making strings and lists costs steps, so it bounds memory
/// too.
class StepBudget {
 public:
  explicit StepBudget(std::int64_t steps) : left_(steps) {}

  void spend(std::size_t steps) {
    left_ -= static_cast<std::int64_t>(steps);
    if (left_ < 0) refuse();
  }

  bool exhausted() const { return left_ <= 0; }

 private:
  [[noreturn]] static void refuse();

  std::int64_t left_;
};

/// Collects a list, and stops at the first value that takes it over a limit.
class ListBuilder {
 public:
  explicit ListBuilder(StepBudget& budget) : budget_(budget) {}

  void add(Value value);
  void add_all(const Value::List& values);
  Value finish() { return std::move(values_); }

 private:
  StepBudget& budget_;
  Value::List values_;
  std::size_t weight_ = 0;
};

}  // namespace tilesmith::expr
