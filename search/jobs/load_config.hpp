#pragma once

#include "core/config/config.hpp"
#include "search/gpu/environment.hpp"

namespace tilesmith {

/// The `[search]` keys that a caller can set over those of the config.
struct SearchOverrides {
  std::optional<std::string> strategy;
  std::optional<double> budget_s;
  std::optional<std::int64_t> max_trials, seed;
  bool no_baselines = false, no_counters = false, fresh = false;
};

/// It may name the strategies of the environment's plugins. `root` is as for a Config.
Config load_config(const std::filesystem::path& file, const Environment& environment,
                   const Json* root = nullptr);

/// With its budget settled. An override that a config could not have is an InputError.
Config load_tuning_config(const std::filesystem::path& file, const Environment& environment,
                          const SearchOverrides& overrides, const Json* root = nullptr);

/// The GPU that the environment names, or a typical one if there is none. It opens no GPU, so that a mistake
/// in the config can show before any work.
DeviceInfo expected_device(const Environment& environment);

}  // namespace tilesmith
