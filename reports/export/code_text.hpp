#pragma once

#include <fmt/ranges.h>

#include <set>
#include <string>

#include "core/base/data_type.hpp"
#include "core/base/lists.hpp"
#include "core/expression/residual.hpp"

// Turns users' names and expressions into pieces of generated code.

namespace tilesmith::exports {

/// True for a word that C, C++, Python or the generated code has a use for.
bool is_reserved(const std::string& name);

/// Hands out identifiers that are as near as they can be to what was asked for, and never the same one twice.
class Namer {
 public:
  std::string operator()(std::string_view wanted);

 private:
  std::set<std::string> taken_;
};

/// The text that `describe` gives for each of `items`, separated by commas.
template <class Items, class Describe>
std::string comma_list(const Items& items, const Describe& describe) {
  return fmt::to_string(fmt::join(transformed(items, describe), ", "));
}

/// Text that stays inside a one-line comment.
std::string comment(std::string text);

std::string upper_case(std::string text);

std::string python_expression(const Residual& residual);

/// `library` prefixes the names of the 16-bit floats.
std::string c_type(DataType type, const std::string& library);

// What a layer or a pipeline is called in generated code. That depends on its own name alone, so a caller's
// function never passes to another kernel.

/// For its C functions and its PyTorch op.
std::string identifier_of(const std::string& name);
std::string class_name_of(const std::string& name);

/// Throws an InputError if `name` shares either with another of `all`.
void require_own_identifiers(const std::string& name, const std::set<std::string>& all);

}  // namespace tilesmith::exports
