#pragma once

#include "core/compile/program.hpp"

namespace tilesmith {

/// Compiles in this process, and gives to nvcc a user's source that NVRTC cannot compile. The host uses
/// CompilePool, which survives a compiler that crashes or hangs.
Compiled compile_here(const Program& program);

}  // namespace tilesmith
