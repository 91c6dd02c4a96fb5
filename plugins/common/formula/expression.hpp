#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "plugins/common/formula/bounds.hpp"
#include "plugins/common/formula/tree.hpp"

namespace tilesmith::plugin::formula {

/// A user's expression over floating-point variables, as docs/operators.md gives them.
class Expression {
 public:
  /// Throws a BadProblem that blames `key`. `names` are the variables.
  Expression(const std::string& key, const std::string& text, const std::vector<std::string>& names)
      : root_(parse(key, text, names)) {}

  bool uses(std::size_t variable) const;
  /// If the expression is only that.
  std::optional<std::size_t> lone_variable() const;
  std::int64_t operations() const;

  /// One line of C++ in brackets, in which variable i is the float `spellings[i]`. It needs formula.cuh.
  std::string kernel_code(const std::vector<std::string>& spellings) const;
  /// The same for doubles. It needs formula_reference.cuh.
  std::string reference_code(const std::vector<std::string>& spellings) const;

  /// They are not finite if the expression might divide by 0, leave a function's domain or overflow. A jump,
  /// as of `floor` or a comparison, counts as an error only if a variable under it has one.
  Bounds bounds(const std::vector<Bounds>& variables) const;

 private:
  Node root_;
};

/// Why `name` cannot be a variable, as in "is the name of a function". Empty if it can.
std::string objection_to_name(const std::string& name);

}  // namespace tilesmith::plugin::formula
