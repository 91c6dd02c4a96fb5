#pragma once

#include <string_view>

#include "core/compile/program.hpp"

namespace tilesmith {

/// Compiles in this process. The host uses CompilePool, which survives a compiler that crashes or hangs.
Compiled compile_with_nvrtc(const Program& program);

/// Reads the resources of the kernel named `symbol` from the verbose log of ptxas.
KernelInfo parse_ptxas_log(std::string_view log, const std::string& symbol);

}  // namespace tilesmith
