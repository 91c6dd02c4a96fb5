#include "models/import_files.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "core/base/error.hpp"
#include "core/base/system_library.hpp"
#include "core/base/text.hpp"
#include "core/config/toml.hpp"

namespace tilesmith::importing {

namespace fs = std::filesystem;

void with_model(const ImportOptions& options, const std::function<void(const Model&)>& action) {
  if (options.opened != nullptr) return action(*options.opened);
  const SystemLibrary module(options.module.string(),
                             "build tilesmith where CMake finds ONNX, and keep its libraries installed");
  try {
    const std::unique_ptr<const Model> model(
        module.function<decltype(&tilesmith_open_onnx)>("tilesmith_open_onnx")(options.model));
    action(*model);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", options.model.string(), error.what()));
  }
}

void require_free_places(const ImportOptions& options, const Paths& paths) {
  if (extension_of(options.out) != ".toml")
    throw InputError("--out " + options.out.string() + ": name a .toml file");
  require_folder_of(options.out);
  for (const fs::path& path : paths) {
    require_no_input(path, {options.model});
    if (fs::exists(fs::symlink_status(path)) && !options.replace)
      throw InputError(path.string() + " exists; use another --out, or add --force");
  }
}

void require_replaceable(const fs::path& file, const Paths& model_files) {
  require_no_input(file, model_files);
  if (fs::exists(file) && !fs::is_regular_file(file))
    throw InputError(file.string() +
                     " is in the way, and it is not a plain file; move it, or write elsewhere");
}

std::string config_text(const ImportOptions& options, const std::string& command, const Json& tables) {
  Json config = Json::object();
  if (options.total_budget) config["search"] = {{"total_budget", *options.total_budget}};
  config.update(tables);
  return fmt::format("# Written by `tilesmith {}`.\n{}", command, format_toml(config));
}

}  // namespace tilesmith::importing
