#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/stopwatch.hpp"
#include "search/loop/progress.hpp"

namespace tilesmith {

/// Adds up the progress of a run's problems.
class RunProgress {
 public:
  explicit RunProgress(std::size_t problems) : shares_(problems) {}

  /// Takes a problem's news, and adds to it how far the whole run is.
  Progress with_run(std::size_t problem, Progress progress) {
    constexpr double kSearchShare = 0.9, kLeastToTell = 0.02;
    const bool is_done = progress.stage == Progress::Stage::done;
    const double searched = progress.stage == Progress::Stage::searching ? progress.share_searched : 1;
    const double share = std::max(shares_[problem], is_done ? 1 : kSearchShare * searched);
    sum_ += share - std::exchange(shares_[problem], share);
    done_ += is_done ? 1 : 0;

    progress.number = problem + 1;
    progress.problems = shares_.size();
    progress.problems_done = done_;
    progress.share_done = std::min(1.0, sum_ / static_cast<double>(shares_.size()));
    if (progress.share_done > kLeastToTell)
      progress.run_seconds_left = watch_.seconds() * (1 / progress.share_done - 1);
    return progress;
  }

 private:
  std::vector<double> shares_;
  double sum_ = 0;
  std::size_t done_ = 0;
  Stopwatch watch_;
};

}  // namespace tilesmith
