#include "search/gpu/environment.hpp"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <regex>
#include <sstream>
#include <string>

#include "core/base/error.hpp"

namespace tilesmith {
namespace {

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::filesystem::path default_cache_dir() {
  using std::filesystem::path;
  if (path dir = environment_variable("TILESMITH_CACHE_DIR"); !dir.empty()) return dir;
  if (const path dir = environment_variable("XDG_CACHE_HOME"); !dir.empty()) return dir / "tilesmith";
  if (const path dir = environment_variable("HOME"); !dir.empty()) return dir / ".cache/tilesmith";
  return {};
}

/// A unit is required, as a cap of "5" taken for bytes would empty the cache.
std::uint64_t parse_cache_size(const std::string& text) {
  static const std::regex form(R"( *(\d{1,12}(?:\.\d{1,12})?) *([kmgt])(i?)b? *)", std::regex::icase);
  if (text == "0") return 0;
  std::smatch match;
  if (text.size() > 100 || !std::regex_match(text, match, form))
    throw InputError("TILESMITH_CACHE_SIZE is '" + text + "'; write a size such as 500MB or 10GB, or 0");
  const std::size_t power = std::string_view("KkMmGgTt").find(match.str(2)) / 2 + 1;
  double number = 0;
  std::from_chars(&*match[1].first, &*match[1].second, number);
  return static_cast<std::uint64_t>(
      std::min(1e18, number * std::pow(match.length(3) > 0 ? 1024 : 1000, power)));
}

}  // namespace

Environment complete_environment(Environment asked, const std::filesystem::path& prefix) {
  if (asked.jobs > 1024) throw InputError("jobs: expected at most 1024 compile processes");
  if (asked.device < 0) throw InputError("device: GPUs are counted from 0");
  for (const int device : asked.devices) {
    if (device < 0) throw InputError("devices: GPUs are counted from 0");
    if (std::ranges::count(asked.devices, device) > 1)
      throw InputError("devices: GPU " + std::to_string(device) + " is named twice");
  }
  for (const std::filesystem::path& dir : asked.plugin_dirs) {
    std::error_code ignored;
    if (!std::filesystem::is_directory(dir, ignored))
      throw InputError(dir.string() + ": there is no such folder of plugins");
  }

  if (asked.worker.empty()) asked.worker = environment_variable("TILESMITH_WORKER");
  if (asked.worker.empty()) asked.worker = prefix / "libexec/tilesmith/tilesmith-worker";
  if (asked.cache_dir.empty()) asked.cache_dir = default_cache_dir();
  if (asked.winners_dir.empty()) asked.winners_dir = environment_variable("TILESMITH_WINNERS_DIR");
  if (asked.winners_dir.empty() && !asked.cache_dir.empty()) asked.winners_dir = asked.cache_dir / "winners";
  if (const std::string size = environment_variable("TILESMITH_CACHE_SIZE"); !size.empty())
    asked.cache_cap_bytes = parse_cache_size(size);
  if (const std::string dir = environment_variable("TILESMITH_LOCK_DIR"); !dir.empty()) asked.lock_dir = dir;
  std::istringstream search_path(environment_variable("TILESMITH_PLUGIN_PATH"));
  for (std::string dir; std::getline(search_path, dir, ':');) asked.plugin_dirs.emplace_back(dir);
  asked.plugin_dirs.push_back(prefix / "lib/tilesmith/plugins");
  return asked;
}

}  // namespace tilesmith
