#pragma once

#include <filesystem>
#include <memory>

#include "core/config/problem.hpp"
#include "core/config/settings.hpp"
#include "core/device/device_info.hpp"
#include "core/plugins/catalog.hpp"

namespace tilesmith {

/// The newest `format` of a config, and so of best.toml, that this version reads and writes.
inline constexpr int kConfigFormat = 1;

/// A parsed config file, in the terms of docs/config.md.
class Config {
 public:
  /// `strategies` are the names that `search.strategy` may have.
  Config(const std::filesystem::path& file, const std::vector<std::string>& strategies);

  const std::filesystem::path& file() const { return file_; }
  const Json& root() const;

  /// Every problem, in the order of the file. Descriptions can depend on the device.
  std::vector<Problem> problems(const Catalog& catalog, const DeviceInfo& device) const;

  SearchSettings settings;

 private:
  std::filesystem::path file_;
  std::shared_ptr<const Document> document_;
};

/// The problems that `only` picks, as `select_by_name` does.
std::vector<const Problem*> select_problems(const std::vector<Problem>& problems,
                                            const std::vector<std::string>& only);

}  // namespace tilesmith
