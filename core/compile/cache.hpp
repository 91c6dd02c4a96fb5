#pragma once

#include <filesystem>
#include <optional>

#include "core/compile/program.hpp"

namespace tilesmith {

/// Compile results on disk, shared by all runs. It can only speed things up: a damaged entry is a miss, and a
/// folder that cannot be written is left alone. An empty path turns it off.
class CompileCache {
 public:
  explicit CompileCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  std::optional<Compiled> find(const std::string& key) const;
  void keep(const std::string& key, const Compiled& compiled) const;

 private:
  std::filesystem::path path_of(const std::string& key) const { return folder_ / key.substr(0, 2) / key; }

  std::filesystem::path folder_;
};

}  // namespace tilesmith
