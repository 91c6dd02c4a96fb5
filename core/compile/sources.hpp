#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "core/base/json.hpp"

namespace tilesmith {

using FileMap = std::map<std::string, std::string>;

/// A source file with every header that it reaches, except the toolkit's. Includes are rewritten, line for
/// line, to name exactly one of `files`, so that what is hashed is what is compiled.
struct Sources {
  std::string main;
  FileMap files;
  std::vector<std::string> toolkit_headers;           ///< Each is included as kToolkitPrefix + its name.
  std::vector<std::string> implied_headers;           ///< Those of `files` that are included ahead of `main`.
  std::map<std::string, std::string> host_functions;  ///< Where each hidden one is, as "file(line)".
  std::vector<std::string> host_filled;  ///< The variables that hidden code copies to, without namespaces.
  std::string digest;
  bool is_users = false;  ///< It is from disk, and may have been written for nvcc.
  std::vector<std::string>
      linked;        ///< Those of `files` that are compiled apart from `main`, and linked to it.
  FileMap for_nvcc;  ///< Replaces some of `files`. These lack only the bodies of host functions.
  std::vector<std::string> given_macros;  ///< Kept if a macro spells some include.
};
TILESMITH_DECLARE_JSON(Sources);

inline constexpr const char* kToolkitPrefix = "tilesmith/toolkit/";

/// The files below this are stand-ins for standard headers.
inline constexpr const char* kStandardPrefix = "tilesmith/std/";

/// How an include is rewritten that NVRTC must not follow. What it named stands between the two parts.
inline constexpr std::string_view kHostOnlyInclude = "/* host only: ", kEndOfHostOnly = " */";
inline constexpr std::string_view kLostInclude = "#error cannot find ",
                                  kEndOfLost = "; add its folder to include_dirs";

/// Reads from disk what was written for nvcc: host code is hidden, and standard headers are implied. Files
/// are named relative to the folder of `main`. `given_macros` has a `#define` line for each value that the
/// config can give a macro, as an include may be spelt with one.
Sources read_sources(const std::filesystem::path& main,
                     const std::vector<std::filesystem::path>& include_dirs,
                     const std::vector<std::filesystem::path>& linked = {},
                     const std::vector<std::string>& given_macros = {});

/// With all of the host code, so only nvcc can compile it.
Sources read_whole_sources(const std::filesystem::path& main,
                           const std::vector<std::filesystem::path>& include_dirs,
                           const std::vector<std::string>& given_macros);

/// Picks from files in memory that were written for NVRTC. Their root is also the include path.
Sources pick_sources(const std::string& main, const FileMap& files);

}  // namespace tilesmith
