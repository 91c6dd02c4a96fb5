#include "tracer/value_file.hpp"

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/files.hpp"
#include "tracer/reader.hpp"
#include "tracer/symbols.hpp"

namespace tilesmith::trace {
namespace {

std::filesystem::path values_beside(std::filesystem::path trace_file) {
  return trace_file.replace_extension(kValuesExtension);
}

void name_paths(Json& values) {
  std::vector<CallPath> paths;
  for (const Json& node : values.at("nodes")) paths.push_back(node.at("path"));
  resolve_symbols(paths);
  for (std::size_t i = 0; i < paths.size(); ++i) values["nodes"][i]["path"] = paths[i];
  values["has_symbols"] = true;
}

}  // namespace

std::optional<Json> read_values(const std::filesystem::path& trace_file) {
  const std::filesystem::path file = values_beside(trace_file);
  const std::optional<std::string> text = read_file(file);
  if (!text) return std::nullopt;
  try {
    Json values = Json::parse(*text);
    if (values.at("format") > kValuesFormat)
      throw InputError(file.string() + ": this is of a later format; use a newer tilesmith");
    if (values.at("has_symbols") == false) name_paths(values);
    return values;
  } catch (const Json::exception& error) {
    throw InputError(file.string() + ": this is damaged: " + error.what());
  }
}

void keep_symbols(const std::string& stem) {
  for (const std::filesystem::path& file : trace_files_in(std::filesystem::path(stem).parent_path())) {
    if (!file.string().starts_with(stem)) continue;
    if (const std::optional<Json> values = read_values(file))
      write_atomically(values_beside(file), json_text(*values));
  }
}

}  // namespace tilesmith::trace
