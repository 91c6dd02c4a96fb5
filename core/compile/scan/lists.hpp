#pragma once

#include <string>

#include "core/compile/scan/declarations.hpp"

// Lists of parameters and of arguments.

namespace tilesmith::scan {

struct Span {
  std::size_t begin = 0, end = 0;
};

/// On one line, and without comments.
std::string spell(const TokenList& code, Span span);

/// The items of the list that the `(` or `<` at `open` begins.
std::vector<Span> list_items(const TokenList& code, std::size_t open);

/// The template arguments in the first `name<...>` of `text`.
std::vector<std::string> template_arguments(std::string_view text, std::string_view name);

bool is_name(const Token& token);

/// A parameter of a function or of a template.
struct Parameter {
  std::string name;      ///< Empty if it has none.
  std::string text;      ///< As it is written, up to any `=`.
  std::string fallback;  ///< What follows the `=`.
};

Parameter read_parameter(const TokenList& code, Span item);

/// The items of a function's `template <...>`, if it has one.
std::vector<Span> template_items(const Declaration& function);

}  // namespace tilesmith::scan
