#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilesmith {

/// The CUDA toolkit that the loaded NVRTC belongs to.
struct Toolkit {
  int version = 0;       ///< 13000 for 13.0.
  std::string compiler;  ///< "NVRTC 13.0"
  std::string identity;  ///< Also tells apart the patch releases, which report the same version.
  std::vector<std::filesystem::path> include_dirs;
  std::filesystem::path nvcc;  ///< Empty if there is none.
  std::string nvcc_identity;
  std::filesystem::path host_compiler;  ///< nvcc's. Empty if either is missing.
};

const Toolkit& toolkit();

/// Those that NVRTC compiles for, in ascending order: 87 for sm_87.
std::vector<int> known_architectures();

bool is_toolkit_header(const std::string& name);

}  // namespace tilesmith
