#pragma once

#include "core/compile/sources.hpp"

namespace tilesmith {

/// Takes out of the files, line for line, the host code that NVRTC would refuse. Sources with no sign of host
/// code stay as they are. docs/compiling.md gives the rules.
void hide_host_code(Sources& sources);

}  // namespace tilesmith
