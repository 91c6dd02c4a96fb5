#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/expression/value.hpp"

namespace tilesmith {

/// What is left of an expression once all but a few of its variables are known: arithmetic on numbers, with
/// no lists, loops or strings, and so easy to write in another language.
struct Residual {
  enum class Kind : std::uint8_t {
    constant,  ///< `value`
    variable,  ///< Called `name`.
    prefix,    ///< `name` is "-" or "not".
    infix,     ///< `name` is an arithmetic operator, a comparison, "and" or "or", as Python spells it.
    call,      ///< `name` is "abs", "ceil_div", "float", "int", "max" or "min".
    choice,    ///< {condition, if true, if false}
    failure,   ///< Evaluating it is an error, which `name` describes.
  };

  Kind kind = Kind::constant;
  Value value{};
  std::string name{};
  std::vector<Residual> operands{};

  bool is_constant() const { return kind == Kind::constant; }
};

/// The names of the variables that stay unknown, by their number.
using Unknowns = std::map<std::size_t, std::string>;

}  // namespace tilesmith
