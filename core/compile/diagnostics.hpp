#pragma once

#include <string_view>

#include "core/compile/program.hpp"

namespace tilesmith {

/// What to tell the user of a failed compile's log: its first errors, in terms of their own files and config.
std::string explain_failure(const Program& program, std::string_view log);

}  // namespace tilesmith
