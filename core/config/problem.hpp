#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/base/lists.hpp"
#include "core/config/network_problem.hpp"
#include "core/kernel/description.hpp"

namespace tilesmith {

class MadeArray;

/// The plugin behind a `[[layer]]`, and the problem as it was put to it.
struct PluginProblem {
  std::string plugin;
  std::filesystem::path file;
  std::string keys;  ///< JSON
  std::vector<std::string> baselines;
};

/// A `[pipeline]`, for one kind of the caller's memory.
struct PipelineProblem {
  std::string name;                                ///< Without the kind of memory.
  std::vector<std::string> layers;                 ///< As `layer_name` gives them.
  std::vector<std::vector<std::string>> problems;  ///< The names of each layer's sizes.
  std::int64_t items = 0;
  bool pinned = true, shuffles = false;
  std::vector<std::int64_t> chunks;  ///< Those at which the limit and the baseline are sought.
  std::int64_t item_bytes = 0;       ///< The GPU memory that the race takes for each item.
};
TILESMITH_DECLARE_JSON(PipelineProblem);

/// One table of a layer's `files`.
struct LayerFiles {
  ArrayFiles inputs;
  double atol_gain = 1;

  void apply_to(Description& family) const {
    family.inputs = inputs;
    family.atol_gain = atol_gain;
  }
};

/// "conv1" for "conv1/batch=32": what the problems that differ only in their dynamic size have in common.
std::string layer_name(const std::string& problem, const Description& family);

/// One thing to tune: a `[[layer]]`, `[[kernel]]`, `[[network]]` or `[pipeline]`, with a single value for
/// each key that was swept.
struct Problem {
  std::string name;   ///< "conv1/batch=100"
  std::string where;  ///< Its place in the config.
  std::string table;  ///< The config's table, with those values, as JSON.
  std::optional<PluginProblem> layer;
  std::optional<PipelineProblem> pipeline;  ///< Its families then have a space, and no kernel.
  std::optional<NetworkProblem> network;    ///< Likewise.
  std::vector<Problem> parts;               ///< The problems of a network's steps, each once.
  bool is_in_network = false;               ///< It is the problem of some network's step.

  /// The first gives the reference and the amount of work.
  std::vector<Description> families;
  /// The places of those that the config leaves to search.
  std::vector<std::size_t> searched;

  /// What was asked for, whatever the kernels are: the plugin's keys, or the kernel's `problem`. JSON.
  std::string sizes;

  std::int64_t occurrences = 1;  ///< How often a model runs it.

  /// After the first table, which `families` hold. Only finalists are verified with these.
  std::vector<LayerFiles> further_files;

  std::vector<std::shared_ptr<const MadeArray>> made_arrays;  ///< Keeps alive files that `families` name.

  /// The name of its table in a config.
  const char* kind() const {
    return layer ? "layer" : network ? "network" : pipeline ? "pipeline" : "kernel";
  }

  /// A composite problem has no kernel of its own, and runs the winners of others. It is tuned after them, by
  /// time alone and on one GPU, and its result lasts only as long as they do.
  bool is_composite() const { return pipeline || network; }
  bool is_own_kernel() const { return !layer && !is_composite(); }

  /// Throws an InputError if there is a space, but no kernel to run.
  void require_kernel() const {
    if (const auto& why = families.front().space_only; why && !is_composite())
      throw InputError(*why + "\nWithout its kernel, '" + name +
                       "' can only be counted by `check`, or tuned with --replay");
  }

  /// The GPU memory that checking and racing take, with these values for the reference's parameters.
  double device_bytes(const Assignment& reference_values) const;

  /// Covers all that its config and sources say of it, after its table.
  std::string contents_key() const;

  /// Follows their contents, and is empty if there are none.
  std::string further_files_key() const {
    std::string key;
    for (const LayerFiles& files : further_files) {
      key += ';';
      for (const auto& [buffer, file] : files.inputs) key += buffer + file.digest;
    }
    return key;
  }

  const Description* find_family(const std::string& family) const {
    return find_in(families, family, &Description::name);
  }
};

}  // namespace tilesmith
