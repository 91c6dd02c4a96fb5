#pragma once

#include "core/base/error.hpp"
#include "models/import.hpp"
#include "models/translate/translate.hpp"

namespace tilesmith::importing {

/// A model has nodes that no plugin can run. The message names each, with the reason.
struct UncoveredNodes : InputError {
  UncoveredNodes(const std::string& message, std::vector<std::string> nodes)
      : InputError(message), names(std::move(nodes)) {}
  std::vector<std::string> names;
};

/// What keeps a model from being a network. It writes nothing.
std::vector<Uncovered> find_uncovered(const ImportOptions& options);

/// Writes a whole model as a config with one [[network]], and its weights beside it. Gives the summary that
/// docs/importing.md describes.
Json import_network(const ImportOptions& options);

/// The same for a `command` that works in the folder of `options.out`, and runs there again: it replaces the
/// files that it wrote before, but no others.
Json import_network_for(const std::string& command, const ImportOptions& options);

}  // namespace tilesmith::importing
