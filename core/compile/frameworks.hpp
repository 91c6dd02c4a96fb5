#pragma once

#include "core/compile/sources.hpp"

// The headers of PyTorch, pybind11 and Python are thousands of files of host code, which NVRTC cannot compile
// and a plain kernel does not need. So they are never among a source's files. nvcc reads them where they are.

namespace tilesmith {

/// Those of `include_dirs` that hold an installed framework, and the folders in them that it needs too.
std::vector<std::filesystem::path> find_framework_folders(
    const std::vector<std::filesystem::path>& include_dirs);

/// They are kept as one of `Sources::for_nvcc`, so they count in the digest, and an export shows them.
void record_framework_folders(const std::vector<std::filesystem::path>& folders, Sources& sources);
std::vector<std::string> framework_folders(const Sources& sources);

/// The frameworks' headers that were left out, if `include_dirs` has no framework for nvcc to read.
std::vector<std::string> absent_headers(const Sources& sources);

}  // namespace tilesmith
