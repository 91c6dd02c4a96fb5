#pragma once

#include <optional>

#include "search/space/group.hpp"

namespace tilesmith {

/// Checks a group's rules while its parameters get their values one after another, each rule as early as it
/// can.
class Sieve {
 public:
  Sieve(const Description& description, const Group& group);

  /// Gives a value to the parameter at `depth` in the group's order.
  void set(std::size_t depth, std::uint32_t choice);
  const std::vector<std::uint32_t>& choices() const { return choices_; }

  /// A rule, by its place in the group, that newly excludes all that begins with the first `depth` choices.
  std::optional<std::size_t> broken_rule(std::size_t depth);

  /// The operands of the rules that were evaluated so far, roughly. That is what takes the time.
  std::size_t work() const { return work_; }

 private:
  enum class Verdict : std::uint8_t { unknown, holds, fails, error };
  enum class Check : std::uint8_t {
    by_bounds,  ///< Some of its parameters are still open.
    early,      ///< Its errors wait for the rules written before it, which may guard it.
    due,
  };

  struct Test {
    const Formula* formula;
    std::vector<std::size_t> depths;  ///< Of its parameters.
    std::vector<Verdict> verdicts;    ///< For each combination of them, unless there are too many.

    std::size_t work() const { return std::max<std::size_t>(depths.size(), 8); }
  };

  bool allows(Test& test, Check check, std::size_t depth);
  Verdict evaluate(const Test& test);
  const Parameter& param_at(std::size_t depth) const { return params_[order_[depth]]; }

  const std::vector<Parameter>& params_;
  const std::vector<std::size_t>& order_;
  std::vector<Test> tests_;
  std::vector<std::vector<std::pair<std::size_t, Check>>> checks_;  ///< By depth.
  std::vector<std::uint32_t> choices_;
  std::vector<Value> variables_;
  std::vector<Interval> open_bounds_, bounds_;  ///< By variable.
  std::size_t work_ = 0;
};

}  // namespace tilesmith
