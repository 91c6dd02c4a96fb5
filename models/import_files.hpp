#pragma once

#include "core/base/outputs.hpp"
#include "models/import.hpp"
#include "models/model.hpp"

// The files that both kinds of import read and write.

namespace tilesmith::importing {

/// Opens the model for `action`. An InputError from either gets the model's name.
void with_model(const ImportOptions& options, const std::function<void(const Model&)>& action);

/// Throws an InputError unless `options.out` can be a config, and these `paths` are free or may be replaced.
void require_free_places(const ImportOptions& options, const Paths& paths);

/// --force replaces a file or a link, but nothing else, and no part of the model.
void require_replaceable(const std::filesystem::path& file, const Paths& model_files);

std::string config_text(const ImportOptions& options, const std::string& command, const Json& tables);

}  // namespace tilesmith::importing
