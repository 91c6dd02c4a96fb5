#pragma once

#include <cstddef>

namespace tilesmith {

/// When counter guidance profiles the leaders: after 16 trials, and whenever their number has doubled.
class CounterSchedule {
 public:
  static constexpr std::size_t kLeaders = 8;

  bool is_due(std::size_t trials) {
    if (trials < next_) return false;
    next_ = 2 * trials;
    return true;
  }

 private:
  std::size_t next_ = 16;
};

}  // namespace tilesmith
