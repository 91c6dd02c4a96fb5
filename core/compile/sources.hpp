#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/support/json.hpp"

namespace tilesmith {

using FileMap = std::map<std::string, std::string>;

/// A source file with every header that it reaches, except the toolkit's. Includes are rewritten, line for
/// line, to name exactly one of `files`, so that what is hashed is what is compiled.
struct Sources {
  std::string main;
  FileMap files;
  std::vector<std::string> toolkit_headers;  ///< Each is included as kToolkitPrefix + its name.
  std::string digest;
};
TILESMITH_DECLARE_JSON(Sources);

inline constexpr const char* kToolkitPrefix = "tilesmith/toolkit/";

/// Reads from disk. Files are named relative to the folder of `main`.
Sources read_sources(const std::filesystem::path& main,
                     const std::vector<std::filesystem::path>& include_dirs);

/// Picks from files in memory, whose root is also the include path.
Sources pick_sources(const std::string& main, const FileMap& files);

}  // namespace tilesmith
