#pragma once

#include "core/compile/program.hpp"

namespace tilesmith {

inline constexpr const char* kCandidateFile = "tilesmith-candidate.cu";

/// The main text for each source file: kCandidateFile for the first, and others for those linked to it.
std::string unit_file(std::size_t unit);

/// A folder for these files, deep enough that a name such as "../common/a.h" stays inside its first part.
std::filesystem::path include_root(const FileMap& files);

/// Every file that the compiler is given, by the name that includes it: the sources, the generated headers,
/// and the main text as kCandidateFile. It has no instance of a template entry, which a name expression asks
/// for.
FileMap standalone_source(const Program& program, const Route& route = {});

}  // namespace tilesmith
