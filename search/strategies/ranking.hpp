#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <utility>

#include "search/space/family_space.hpp"

namespace tilesmith {

inline constexpr double kFailedScore = std::numeric_limits<double>::infinity();

/// One family's trials, from the lowest score to the failures.
class Ranking {
 public:
  /// Replaces any earlier score of this point.
  void set(const Choices& choices, double score) {
    const auto [known, is_new] = scores_.try_emplace(choices, score);
    if (!is_new) std::erase(entries_, std::pair(std::exchange(known->second, score), choices));
    const std::pair entry(score, choices);
    entries_.insert(std::lower_bound(entries_.begin(), entries_.end(), entry), entry);
  }

  std::size_t results() const { return entries_.size(); }
  std::size_t successes() const {
    const auto succeeded = [](const auto& entry) { return std::isfinite(entry.first); };
    return std::partition_point(entries_.begin(), entries_.end(), succeeded) - entries_.begin();
  }

  double best() const {
    if (entries_.empty()) return kFailedScore;
    return entries_.front().first;
  }
  /// Nothing if it has no result.
  std::optional<double> score_of(const Choices& choices) const {
    const auto found = scores_.find(choices);
    return found == scores_.end() ? std::nullopt : std::optional(found->second);
  }
  const Choices& ranked(std::size_t place) const { return entries_[place].second; }

 private:
  std::map<Choices, double> scores_;
  std::vector<std::pair<double, Choices>> entries_;
};

}  // namespace tilesmith
