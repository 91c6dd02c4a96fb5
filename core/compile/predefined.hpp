#pragma once

#include "core/compile/sources.hpp"

// Under nvcc, the host compiler's macros decide which branches device code takes. NVRTC has none of them, so
// a user's files get them from here.

namespace tilesmith {

/// In Sources::files, if the sources test any such macro. It has a `#define` line for each that they test.
inline constexpr const char* kPredefinedFile = "tilesmith/std/predefined.cuh";

void add_predefined_macros(Sources& sources);

/// Each macro of kPredefinedFile, with its value.
std::map<std::string, std::string> predefined_macros(const Sources& sources);

/// True if an `#if`, an `#ifdef` or the like has this name.
bool tests_macro(const Sources& sources, std::string_view name);

}  // namespace tilesmith
