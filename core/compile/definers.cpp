#include "core/compile/definers.hpp"

#include <set>

#include "core/base/files.hpp"
#include "core/base/lists.hpp"
#include "core/compile/scan/outline.hpp"

namespace tilesmith {
namespace {

namespace fs = std::filesystem;

bool is_definition(const scan::Outline& outline, const scan::Declaration& declaration) {
  return declaration.kind == scan::Declaration::Kind::function ? declaration.has_body()
                                                               : !outline.head_has(declaration, {"extern"});
}

/// The names in device code that are used and never defined, each with the file that declares it.
std::map<std::string, std::string> missing_definitions(const Sources& sources) {
  const scan::Outline outline(sources.files);
  std::map<std::string, std::string> missing;
  std::set<std::string_view> defined, used;
  for (const scan::Outline::File& file : outline.files()) {
    for (const scan::Declaration& declaration : file.declarations) {
      if (declaration.is_class()) continue;
      const bool is_on_device =
          outline.head_has(declaration, {"__device__", "__global__", "__constant__", "__managed__"});
      for (const std::string_view name : declaration.names) {
        if (is_on_device && is_definition(outline, declaration)) defined.insert(name);
        if (is_on_device) missing.emplace(name, file.name);
      }
      for (std::size_t place = declaration.head_end; place < declaration.end; ++place)
        used.insert((*declaration.code)[place].text);
    }
    for (const scan::Macro& macro : file.lexed.macros) {
      for (const scan::Token& token : macro.body.tokens) used.insert(token.text);
    }
  }
  std::erase_if(missing, [&](const auto& entry) {
    return defined.contains(entry.first) || !used.contains(entry.first);
  });
  return missing;
}

bool exports_definition(const fs::path& file, const std::string& name) {
  const FileMap files{{"", read_file(file).value_or("")}};
  if (files.at("").find(name) == std::string::npos) return false;
  const scan::Outline outline(files);
  return std::ranges::any_of(outline.declarations(), [&](const scan::Declaration& declaration) {
    return !declaration.is_class() && contains(declaration.names, name) &&
           is_definition(outline, declaration) && !outline.head_has(declaration, {"static"});
  });
}

std::set<fs::path> find_definers(const fs::path& root, const Sources& sources) {
  std::set<fs::path> found;
  for (const auto& [name, declarer] : missing_definitions(sources)) {
    std::set<fs::path> definers;
    for (const fs::path& folder : {root, (root / declarer).parent_path()}) {
      std::error_code error;
      for (fs::directory_iterator item(folder, error), end; !error && item != end; item.increment(error)) {
        if (item->path().extension() != ".cu" || !item->is_regular_file()) continue;
        const fs::path file = fs::canonical(item->path());
        if (!sources.files.contains(file.lexically_relative(root)) && exports_definition(file, name))
          definers.insert(file);
      }
    }
    if (definers.size() == 1) found.merge(definers);
  }
  return found;
}

}  // namespace

Sources read_relocatable_sources(const fs::path& main, const std::vector<fs::path>& include_dirs,
                                 const std::vector<fs::path>& linked,
                                 const std::vector<std::string>& given_macros) {
  for (std::vector<fs::path> all = linked;;) {
    Sources sources = read_sources(main, include_dirs, all, given_macros);
    const std::set<fs::path> more = find_definers(fs::canonical(main).parent_path(), sources);
    if (more.empty()) return sources;
    all.insert(all.end(), more.begin(), more.end());
  }
}

}  // namespace tilesmith
