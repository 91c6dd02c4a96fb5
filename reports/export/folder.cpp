#include "reports/export/folder.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/support/error.hpp"
#include "core/support/files.hpp"

namespace tilesmith::exports {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifest = "export.json";

std::set<std::string> files_of_earlier_export(const fs::path& folder) {
  const Json manifest = Json::parse(read_file(folder / kManifest).value_or(""), nullptr, false);
  std::set<std::string> names;
  if (!manifest.is_object() || !manifest.contains("tilesmith_files")) return names;
  names.insert(kManifest);
  for (const Json& entry : manifest["tilesmith_files"]) {
    if (!entry.is_string()) continue;
    const fs::path path = fs::path(entry.get<std::string>()).lexically_normal();
    if (path.is_relative() && !path.empty() && *path.begin() != "..") names.insert(path.string());
  }
  return names;
}

/// Also removes the folders that this leaves empty.
void remove_file(const fs::path& folder, fs::path name) {
  for (std::error_code not_empty; !name.empty() && fs::remove(folder / name, not_empty);)
    name = name.parent_path();
}

}  // namespace

void replace_export(const fs::path& folder, const FileMap& files, Json summary) {
  const std::set<std::string> earlier = files_of_earlier_export(folder);
  std::set<std::string> names{kManifest};
  for (const auto& [name, bytes] : files) names.insert(name);
  for (const std::string& name : names) {
    if (!earlier.contains(name) && fs::exists(fs::symlink_status(folder / name))) {
      throw InputError(fmt::format("{} is in the way, and no export wrote it; move it, or use another --out",
                                   (folder / name).string()));
    }
  }
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw InputError(fmt::format("{}: cannot make this folder: {}", folder.string(), error.message()));

  for (const std::string& name : earlier) {
    if (!names.contains(name)) remove_file(folder, name);
  }
  // The list comes first, so that a write that is cut short can be made again.
  summary["tilesmith_files"] = names;
  write_atomically(folder / kManifest, json_text(summary, 2) + "\n");
  for (const auto& [name, bytes] : files) {
    fs::create_directories((folder / name).parent_path());
    if (read_file(folder / name) != bytes) write_atomically(folder / name, bytes);  // Spares a rebuild.
  }
}

}  // namespace tilesmith::exports
