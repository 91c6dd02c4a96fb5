#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include "core/worker/compile_pool.hpp"
#include "core/worker/device_lock.hpp"

namespace tilesmith {

/// Where tilesmith's parts are, and what it may use.
struct Environment {
  std::filesystem::path worker;
  std::vector<std::filesystem::path> plugin_dirs;
  std::filesystem::path cache_dir;
  std::filesystem::path winners_dir;
  std::uint64_t cache_cap_bytes = kDefaultCacheCap;
  std::size_t jobs = 0;  ///< Compile processes; 0 for one on each core.
  int device = 0;
  std::vector<int> devices;  ///< If there are any, `tune` uses these instead of `device`.
  bool all_devices = false;  ///< Or every GPU.
  std::filesystem::path lock_dir = kDefaultLockDir;

  /// A compile may take a minute, or a candidate's `timeout` if that is longer.
  CompileOptions compile_options(double timeout_s = 0) const {
    return {.worker = worker,
            .cache_dir = cache_dir,
            .cache_cap_bytes = cache_cap_bytes,
            .processes = jobs,
            .timeout_s = std::max(60.0, timeout_s)};
  }
};

/// Adds to what the user `asked` for: first from the environment variables, which nothing else reads, then
/// from the installation or build tree at `prefix`.
Environment complete_environment(Environment asked, const std::filesystem::path& prefix);

}  // namespace tilesmith
