#pragma once

#include <span>

#include "core/expression/detail/node.hpp"

namespace tilesmith::expr {

/// Walks a tree for one evaluation. It allocates only to make a string or a list: a list that is merely read
/// through, as in `x in [a, b]` or `sum(i for i in range(n))`, is never made.
class Evaluator {
 public:
  Evaluator(std::span<const Value> variables, StepBudget& budget) : variables_(variables), budget_(budget) {}

  Value evaluate(const Node& root);

  /// After an error, the innermost alias that was being evaluated, if any.
  const Node* current_alias() const { return current_alias_; }

 private:
  /// The variable of a running loop. These live on the stack, each linked to that of the loop around it.
  struct Loop {
    const Value& value;
    const Loop* outer;
  };

  inline Value value_of(const Node& node, const Loop* loop);
  Value operation(const Node& node, const Loop* loop);
  Value alias(const Node& node);
  Value arithmetic(const Node& node, const Loop* loop);
  bool comparison(const Node& node, const Loop* loop);
  bool is_member(const Value& item, const Node& sequence, const Loop* loop);
  Value first_with_truth(bool truth, const Node& node, const Loop* loop);
  Value conditional(const Node& node, const Loop* loop);
  Value subscript(const Node& node, const Loop* loop);
  Value collect(const Node& sequence, const Loop* loop);

  Value call(const Node& node, const Loop* loop);
  bool has_element_with_truth(bool truth, const Node& sequence, const Loop* loop);
  Value extreme(Operator beats, const Node& node, const Loop* loop);
  Value sum(const Node& node, const Loop* loop);
  Range range(const Node& node, const Loop* loop);

  // Each of these hands values to `visit` until it returns false, and returns whether it never did.
  template <typename Visit>
  bool for_each(const Node& sequence, const Loop* loop, const Visit& visit);
  template <typename Visit>
  bool for_each_ready(const Node& sequence, const Loop* loop, const Visit& visit);
  template <typename Visit>
  bool run_clause(const Node& clause, const Loop* loop, const Visit& visit);

  std::span<const Value> variables_;
  StepBudget& budget_;
  const Node* current_alias_ = nullptr;
};

}  // namespace tilesmith::expr
