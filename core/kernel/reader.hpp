#pragma once

#include <functional>

#include "core/kernel/description.hpp"
#include "core/kernel/device_info.hpp"

namespace tilesmith {

struct SourceRequest {
  std::vector<std::string> files;  ///< The first has the kernels, and the others are linked to it.
  std::vector<std::string> include_dirs;
  /// A `#define` line for each value that the config can give one. It is slow, so ask only if you need them.
  std::function<std::vector<std::string>()> macros;
  bool is_relocatable = false;  ///< The flags say that it may use what other files define.
};

/// Finds the files and their headers: on disk for a config, in memory for a plugin.
using SourceFinder = std::function<std::shared_ptr<const Sources>(const SourceRequest&)>;

/// Reads a Recipe from `tables`, taking each key from the first that has it.
Recipe read_recipe(const std::vector<Field>& tables, const Scope& scope, const std::vector<Parameter>& params,
                   const SourceFinder& find_sources);

/// Reads a `[[kernel]]` table or one family of a plugin's answer. `sizes` replaces members of its `problem`.
Description read_description(const Field& table, const DeviceInfo& device, const SourceFinder& find_sources,
                             const std::map<std::string, Field>& sizes = {});

/// A parameter's values without repeats: a list, one value, or an expression that gives a list.
std::vector<Value> read_parameter_values(const Field& field, const Scope& scope);

inline const std::vector<std::string> kPrecisions{"f64", "f32", "tf32x3", "tf32", "f16", "bf16", "e4m3"};

}  // namespace tilesmith
