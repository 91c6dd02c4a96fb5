#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <mutex>

#include "core/base/stopwatch.hpp"

namespace tilesmith {

/// The time that budgets count. Searches that run side by side share the machine, so the clock runs at a
/// third of its speed for three. A second on it is therefore worth a second with the machine to oneself.
class SearchClock {
 public:
  /// `withheld_s` gives the time so far that does not count here.
  explicit SearchClock(std::function<double()> withheld_s) : withheld_s_(std::move(withheld_s)) {}

  double now_s() { return advance(0); }
  void join() { advance(1); }
  void leave() { advance(-1); }

 private:
  double advance(int joining) {
    const std::lock_guard lock(mutex_);
    const double usable_s = std::max(usable_s_, watch_.seconds() - withheld_s_());
    if (searches_ > 0) now_s_ += (usable_s - usable_s_) / searches_;
    usable_s_ = usable_s;
    searches_ += joining;
    return now_s_;
  }

  std::function<double()> withheld_s_;
  std::mutex mutex_;
  Stopwatch watch_;
  double usable_s_ = -HUGE_VAL, now_s_ = 0;
  int searches_ = 0;
};

}  // namespace tilesmith
