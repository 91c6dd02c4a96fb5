#pragma once

#include "core/compile/sources.hpp"

namespace tilesmith {

/// Takes out of the files, line for line, the host code that NVRTC would refuse. Sources with no sign of host
/// code stay as they are. docs/compiling.md gives the rules.
void hide_host_code(Sources& sources);

/// The headers of PyTorch and the like that were left out, as `include_dirs` lacks them.
std::vector<std::string> absent_headers(const Sources& sources);

}  // namespace tilesmith
