#include "core/compile/frameworks.hpp"

#include <sstream>

#include "core/base/lists.hpp"
#include "core/compile/host_names.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

/// A comment with a folder on each line.
constexpr const char* kFrameworksFile = "tilesmith/frameworks.h";
constexpr std::string_view kFolderMark = "// -isystem ";

/// A project's own folder may have a `torch/` in it too, but not these.
bool holds_framework(const fs::path& folder) {
  constexpr std::array kLandmarks{"ATen/ATen.h",         "c10/macros/Macros.h", "torch/all.h",
                                  "pybind11/pybind11.h", "nanobind/nanobind.h", "Python.h"};
  return std::ranges::any_of(kLandmarks, [&](const char* header) {
    std::error_code ignored;
    return fs::is_regular_file(folder / header, ignored);
  });
}

}  // namespace

std::vector<fs::path> find_framework_folders(const std::vector<fs::path>& include_dirs) {
  std::vector<fs::path> folders;
  for (const fs::path& dir : include_dirs) {
    for (const fs::path& folder : {dir, dir / "torch/csrc/api/include"}) {
      if (holds_framework(folder)) add_once(folders, fs::canonical(folder));
    }
  }
  return folders;
}

void record_framework_folders(const std::vector<fs::path>& folders, Sources& sources) {
  for (const fs::path& folder : folders)
    sources.for_nvcc[kFrameworksFile].append(kFolderMark).append(folder.string()) += '\n';
}

std::vector<std::string> framework_folders(const Sources& sources) {
  std::vector<std::string> folders;
  if (!sources.for_nvcc.contains(kFrameworksFile)) return folders;
  std::istringstream lines(sources.for_nvcc.at(kFrameworksFile));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(kFolderMark)) folders.push_back(line.substr(kFolderMark.size()));
  }
  return folders;
}

std::vector<std::string> absent_headers(const Sources& sources) {
  std::vector<std::string> headers;
  if (sources.for_nvcc.contains(kFrameworksFile)) return headers;
  for (const auto& [name, text] : sources.files) {
    for (std::size_t at = 0; (at = text.find(kHostOnlyInclude, at)) != std::string::npos;) {
      at += kHostOnlyInclude.size() + 1;
      if (at >= text.size()) break;
      const std::string header = text.substr(at, text.find_first_of("\">\n", at) - at);
      if (is_framework_header(header)) add_once(headers, header);
    }
  }
  return headers;
}

}  // namespace tilesmith
