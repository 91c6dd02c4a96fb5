#include "reports/export/skeleton.hpp"

#include <algorithm>

#include "reports/export/code_text.hpp"

namespace tilesmith::exports {

FileMap embedded_skeleton();
FileMap embedded_runtime();

const FileMap& skeleton() {
  static const FileMap all = [] {
    FileMap files = embedded_skeleton();
    for (auto& [name, text] : embedded_runtime()) files["src/" + name] = std::move(text);
    return files;
  }();
  return all;
}

std::string skeleton_file(const std::string& path, const std::string& library, FileMap more) {
  // A namespace for each library lets several link into one program.
  more.insert(
      {{"@NAME@", library}, {"@UPPER@", upper_case(library)}, {"tilesmith_export", library + "_detail"}});
  const std::string& pattern = skeleton().at(path);
  std::string text;
  for (std::string_view rest = pattern; !rest.empty();) {
    const auto found =
        std::ranges::find_if(more, [&](const auto& entry) { return rest.starts_with(entry.first); });
    text += found != more.end() ? std::string_view(found->second) : rest.substr(0, 1);
    rest.remove_prefix(found != more.end() ? found->first.size() : 1);
  }
  return text;
}

}  // namespace tilesmith::exports
