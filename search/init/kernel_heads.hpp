#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/compile/scan/lists.hpp"
#include "core/compile/sources.hpp"

// What only the text of a source can tell: where its kernels are, and the names in them.

namespace tilesmith::init {

/// A parameter of a kernel, or of its template.
struct Declared : scan::Parameter {
  bool only_assigned = false;       ///< Each use in the body has the form `name[...] =`.
  bool one_for_each_block = false;  ///< And the index is always `blockIdx.x`.
};

struct KernelHead {
  std::string name;   ///< With its namespaces.
  std::string place;  ///< "file:line"
  std::vector<Declared> template_parameters, parameters;

  std::string short_name() const { return name.substr(name.rfind(':') + 1); }
};

struct KernelUses {
  /// The words of a kernel, and of each macro and declaration that it names, directly or not. Also such
  /// phrases as "threadIdx.y", "extern __shared__" and "__launch_bounds__(B".
  std::set<std::string> words;
  /// The macros that may be worth tuning, each with the whole number that the source always gives it.
  std::vector<std::pair<std::string, std::string>> numbers;
};

/// The kernels that the files define, with those of the main file first.
std::vector<KernelHead> find_kernels(const Sources& sources);

KernelUses find_uses(const Sources& sources, const KernelHead& head);

/// The number in the first `#define name 16` or `name = 16` of `text`, or else `name` itself.
std::string number_behind(std::string_view text, const std::string& name);

/// True if `word` is in `text`, and not as part of a longer one.
bool has_word(const std::string& text, const std::string& word);

/// True if the word stands somewhere as only a type can, ahead of another name.
bool is_used_as_type(const Sources& sources, std::string_view word);

}  // namespace tilesmith::init
