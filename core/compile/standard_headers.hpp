#pragma once

#include <optional>

#include "core/compile/sources.hpp"

// NVRTC has no standard library. The files in std/ stand in for the part of it that device code can use.

namespace tilesmith {

/// The name in Sources::files of the stand-in for a header such as "stdint.h", if it has one.
std::optional<std::string> stand_in_for(std::string_view header);

/// Adds a stand-in, and those that it includes, to `files`.
void add_stand_in(const std::string& name, FileMap& files);

/// True if some stand-in, or NVRTC itself, has this name.
bool is_provided(std::string_view name);

/// Adds the stand-ins for what the sources use but, as nvcc allows, do not include. Empties the slow ones
/// that they include but do not use.
void fit_stand_ins(Sources& sources);

}  // namespace tilesmith
