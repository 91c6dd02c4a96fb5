#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

namespace tilesmith {

/// How the families fare in the problems of a run, which are searched side by side. Any thread may use it.
class FamilyStandings {
 public:
  /// `kind` is the same for the problems that are likely to favour the same families. `lag` is the family's
  /// best time, as a multiple of the problem's.
  void set(const std::string& kind, const std::string& family, const std::string& problem, double lag) {
    const std::lock_guard lock(mutex_);
    lags_[{kind, family}][problem] = lag;
  }

  /// True if it was far behind in several problems, and close in none.
  bool is_outclassed(const std::string& kind, const std::string& family) const {
    constexpr std::size_t kSeveral = 3;
    constexpr double kFarBehind = 1.3;
    const std::lock_guard lock(mutex_);
    const auto lags = lags_.find({kind, family});
    return lags != lags_.end() && lags->second.size() >= kSeveral &&
           std::ranges::all_of(lags->second, [](const auto& entry) { return entry.second > kFarBehind; });
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::map<std::string, double>> lags_;
};

}  // namespace tilesmith
