#pragma once

#include <optional>

#include "core/compile/program.hpp"
#include "search/init/kernel_heads.hpp"

// How `init` asks the compiler about a kernel's template. The text may hide a parameter's kind behind a
// macro, a concept or an alias.

namespace tilesmith::init {

/// The lists of types and values that a template may take, as code that tries each of them.
class TemplateProbe {
 public:
  explicit TemplateProbe(const KernelHead& head);

  /// Add it to the source, and ask the compiler for the type of `kAnswers`.
  std::string code() const;
  static constexpr const char* kAnswers = "::__tilesmith::__template_answers";

  struct Kinds {
    std::vector<bool> is_type;  ///< For each parameter.
    std::size_t required = 0;   ///< The others have defaults, or are a pack.
    std::string type;           ///< One that the type parameters accept.
  };
  /// `answers` is a lowered name with that type in it. Nothing if the template takes none of the lists.
  std::optional<Kinds> read(const std::string& answers) const;

 private:
  std::string name_;
  std::vector<std::vector<bool>> lists_;
};

/// A template argument that converts to whichever integer, `bool` or enum the parameter has. As a guess, it
/// gives the last two 0. The source needs `kAnyValueCode` for it.
std::string any_value(const std::string& number, bool is_guess);
extern const char* const kAnyValueCode;
/// For a message: with the number in place of each.
std::string without_any_values(const std::string& text);

/// A template argument as the compiler names it, such as "4u" or "(n::Mode)1".
struct CompiledValue {
  std::string value;  ///< A whole number, `true` or `false`.
  std::string enumeration;
};
std::optional<CompiledValue> read_compiled_value(const std::string& argument);

/// With `code` at the end of the main file.
Sources with_code(Sources sources, const std::string& code);

}  // namespace tilesmith::init
