#pragma once

#include <elfutils/libdwfl.h>

namespace tilesmith::trace {

/// Keeps libdw from looking for a separate file of debug information, which takes long to find and to read.
inline constexpr Dwfl_Callbacks kOwnFileOnly{.find_debuginfo = [](auto... /*arguments*/) { return -1; }};

}  // namespace tilesmith::trace
