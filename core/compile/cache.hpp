#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "core/compile/program.hpp"

namespace tilesmith {

inline constexpr std::uint64_t kDefaultCacheCap = 2'000'000'000;

/// Compile results on disk, shared by all runs. It can only speed things up: a damaged entry is a miss, and a
/// folder that cannot be written is left alone. An empty path turns it off. It never removes a file that is
/// not one of its entries.
class CompileCache {
 public:
  struct Usage {
    std::uint64_t entries = 0, bytes = 0;
  };

  explicit CompileCache(std::filesystem::path folder, std::uint64_t cap_bytes = kDefaultCacheCap)
      : folder_(std::move(folder)), cap_bytes_(cap_bytes) {}

  std::optional<Compiled> find(const std::string& key) const;
  void keep(const std::string& key, const Compiled& compiled) const;

  /// Removes the least recently used entries if the cache is over its cap. Otherwise it is cheap.
  void trim() const;

  Usage usage() const;
  /// Gives what it removed. An entry that has to stay is an Error, once the others are gone.
  Usage clear() const;

 private:
  std::filesystem::path path_of(const std::string& key) const { return folder_ / key.substr(0, 2) / key; }

  std::filesystem::path folder_;
  std::uint64_t cap_bytes_;
};

}  // namespace tilesmith
