#include "core/compile/toolkit.hpp"

#include <fmt/format.h>
#include <nvrtc.h>
#include <unistd.h>

#include <algorithm>
#include <sstream>

#include "core/base/system_library.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

/// The program that an environment variable names, or else `usual`. It is in the toolkit or on PATH.
fs::path locate_program(const char* variable, const char* usual, const fs::path& root) {
  const char *named = std::getenv(variable), *path = std::getenv("PATH");
  const fs::path name = named != nullptr && *named != '\0' ? named : usual;
  std::vector<fs::path> places{name};
  if (!name.has_parent_path()) {
    places = {root / "bin" / name,
              root.parent_path().parent_path() / "bin" / name};  // From targets/<platform>.
    std::istringstream folders(path != nullptr ? path : "");
    for (std::string folder; std::getline(folders, folder, ':');) {
      if (folder.starts_with('/')) places.push_back(folder / name);
    }
  }
  const auto found =
      std::ranges::find_if(places, [](const fs::path& place) { return ::access(place.c_str(), X_OK) == 0; });
  return found != places.end() ? fs::absolute(*found) : fs::path();
}

Toolkit locate_toolkit() {
  int major = 0, minor = 0;
  nvrtcVersion(&major, &minor);
  std::error_code ignored;
  const fs::path library = fs::weakly_canonical(library_of(&nvrtcVersion), ignored);

  Toolkit found;
  found.version = major * 1000 + minor * 10;
  found.compiler = fmt::format("NVRTC {}.{}", major, minor);
  found.identity = fmt::format("{} ({} bytes)", found.compiler, fs::file_size(library, ignored));

  // Headers beside the library match it best, wherever the toolkit has been moved to.
  const fs::path beside = library.parent_path().parent_path() / "include";
  for (const fs::path& dir :
       {beside, fs::path(TILESMITH_CUDA_INCLUDE_DIR), fs::path("/usr/local/cuda/include")}) {
    if (!fs::exists(dir / "cuda_fp16.h", ignored)) continue;
    found.include_dirs.push_back(dir);
    if (fs::exists(dir / "cccl", ignored)) found.include_dirs.push_back(dir / "cccl");
    break;
  }
  found.nvcc = locate_program("CUDACXX", "nvcc", beside.parent_path());
  if (!found.nvcc.empty()) {
    found.host_compiler = locate_program("NVCC_CCBIN", "g++", beside.parent_path());
    found.nvcc_identity =
        fmt::format("nvcc ({} bytes) and its host compiler ({} bytes)", fs::file_size(found.nvcc, ignored),
                    fs::file_size(found.host_compiler, ignored));
  }
  return found;
}

}  // namespace

const Toolkit& toolkit() {
  static const Toolkit found = locate_toolkit();
  return found;
}

std::vector<int> known_architectures() {
  int count = 0;
  nvrtcGetNumSupportedArchs(&count);
  std::vector<int> architectures(count);
  nvrtcGetSupportedArchs(architectures.data());
  return architectures;
}

bool is_toolkit_header(const std::string& name) {
  std::error_code ignored;
  for (const auto& dir : toolkit().include_dirs) {
    if (std::filesystem::is_regular_file(dir / name, ignored)) return true;
  }
  return false;
}

}  // namespace tilesmith
