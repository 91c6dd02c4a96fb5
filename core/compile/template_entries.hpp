#pragma once

#include "core/compile/program.hpp"

// A kernel's template parameter hides a tuned parameter of the same name, unless the entry passes that on.

namespace tilesmith {

/// Each entry, with the `constants` that its template is named after and that it leaves out as arguments.
std::vector<std::string> completed_entries(const Program& program, const std::vector<std::string>& constants);

/// Why the parameter cannot reach a kernel whose template has a parameter of that name, if so.
std::optional<std::string> fixed_by_entry(const Program& program, const std::string& name);

}  // namespace tilesmith
