#pragma once

#include "core/compile/program.hpp"

namespace tilesmith {

inline constexpr const char* kCandidateFile = "tilesmith-candidate.cu";

/// Every file that NVRTC is given, by the name that includes it: the sources, the generated headers, and the
/// main text as kCandidateFile. It has no instance of a template entry, which a name expression asks for.
FileMap standalone_source(const Program& program);

}  // namespace tilesmith
