#include "reports/export/edited_sources.hpp"

#include "core/base/files.hpp"
#include "core/base/lists.hpp"
#include "core/config/toml.hpp"
#include "core/kernel/reading/field.hpp"

namespace tilesmith::exports {
namespace {

namespace fs = std::filesystem;

/// A reference takes what it leaves out from the `kernel`, which may also be `own` itself.
void compare_sources(const fs::path& run, const Field& own, const Field& kernel, const Sources& tuned,
                     std::set<std::string>& edited) {
  const auto table_with = [&](const char* key) { return own.find(key) ? own : kernel; };
  const auto files = transformed(table_with("source").at("source").items(),
                                 [&](const Field& file) { return run / file.as_string(); });
  if (files.empty() || !fs::is_regular_file(files.front())) return;
  const fs::path& main = files.front();
  std::vector<fs::path> dirs;
  for (const Field& dir : table_with("include_dirs").items_of("include_dirs"))
    dirs.push_back(run / dir.as_string());
  const Sources now = read_sources(main, dirs, {files.begin() + 1, files.end()}, tuned.given_macros);
  for (const auto& [name, text] : now.files) {
    const auto before = tuned.files.find(name);
    if (before != tuned.files.end() && before->second != text && !name.starts_with(kStandardPrefix))
      edited.insert(fs::proximate(fs::canonical(main).parent_path() / name).string());
  }
}

}  // namespace

std::set<std::string> edited_sources(const fs::path& run, const Store& store,
                                     const std::set<std::string>& problems) {
  std::set<std::string> edited;
  try {
    const Document best = parse_toml(read_file(run / "best.toml").value_or(""), "best.toml");
    for (const Field& kernel : Field(best).items_of("kernel")) {
      const std::string name = kernel.at("name").as_string();
      if (!problems.contains(name)) continue;
      const Description family = store.descriptions(store.find_result(name).value()).front();
      compare_sources(run, kernel, kernel, *family.kernel.sources, edited);
      compare_sources(run, kernel.find("reference").value_or(kernel), kernel, *family.reference.sources,
                      edited);
    }
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): best.toml is the user's to edit
  }
  return edited;
}

}  // namespace tilesmith::exports
