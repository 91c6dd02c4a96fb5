#pragma once

#include "reports/export/bundle.hpp"

namespace tilesmith::exports {

/// The oldest architecture that NVRTC still targets.
constexpr int kOldestArch = 75;

/// Gives layers their code for other GPUs: the fallback, and the portable kernel or else the winners, which
/// are not known to be right on older ones. A kernel that does not compile as PTX stays without it. `arch` is
/// the tuned GPU's.
void add_ptx(const std::vector<Layer*>& layers, int arch, CompilePool& pool);

}  // namespace tilesmith::exports
