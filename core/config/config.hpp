#pragma once

#include <filesystem>
#include <memory>

#include "core/config/problem.hpp"
#include "core/config/settings.hpp"
#include "core/kernel/device_info.hpp"
#include "core/kernel/plugins/catalog.hpp"

namespace tilesmith {

/// The newest `format` of a config, and so of best.toml, that this version reads and writes.
inline constexpr int kConfigFormat = 1;

/// A parsed config file, in the terms of docs/config.md. A T1 file is translated into one.
class Config {
 public:
  /// `strategies` are the names that `search.strategy` may have. If its `root` is given, `file` is not read:
  /// it only names the config in messages, and its folder is where relative paths start.
  Config(const std::filesystem::path& file, const std::vector<std::string>& strategies,
         const Json* root = nullptr);

  const std::filesystem::path& file() const { return file_; }
  const Json& root() const;

  /// What a T1 file asks for that is not honoured to the letter.
  const std::vector<std::string>& notes() const { return notes_; }
  /// A T1 file's budget, if that is a share of its candidates.
  std::optional<double> trial_share() const { return trial_share_; }

  /// Every problem, in the order of the file, but with the networks and then the pipelines last.
  /// Descriptions can depend on the device.
  std::vector<Problem> problems(const Catalog& catalog, const DeviceInfo& device) const;

  SearchSettings settings;

 private:
  Document read_document(const std::vector<std::string>& strategies);

  std::filesystem::path file_;
  std::vector<std::string> notes_;
  std::optional<double> trial_share_;
  std::shared_ptr<const Document> document_;
};

/// The problems that `only` picks, as `select_by_name` does.
std::vector<const Problem*> select_problems(const std::vector<Problem>& problems,
                                            const std::vector<std::string>& only);

}  // namespace tilesmith
