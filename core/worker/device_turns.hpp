#pragma once

#include <array>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "core/base/enum_names.hpp"
#include "core/base/stopwatch.hpp"
#include "core/worker/device_lock.hpp"

namespace tilesmith {

/// What a GPU's time goes to. `waiting` is for another process to release it.
enum class Activity { set_up, trials, checks, races, baselines, counters, waiting };
constexpr auto spellings(Activity /*tag*/) {
  return std::array{"setup", "trials", "checks", "races", "baselines", "counters", "waiting"};
}
using ActivitySeconds = std::map<Activity, double>;

/// Gives a GPU to one thread at a time, and keeps account of what for. Set-up and trials go ahead of the
/// rest, because the cores run out of work without them. A thread may take it again while it holds it.
class DeviceTurns {
 public:
  /// From now on, a turn also holds this lock against other processes.
  void guard_with(DeviceLock lock) { lock_ = std::move(lock); }

  /// Without an `activity`, a nested turn counts as the one around it.
  void lock(std::optional<Activity> activity = std::nullopt);
  void unlock();

  /// Up to now. Any thread may ask.
  ActivitySeconds seconds() const;

 private:
  void begin(Activity activity);
  void book();

  DeviceLock lock_;
  mutable std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::pair<bool, std::uint64_t>> queue_;  ///< Whether it can wait, and its ticket.
  std::uint64_t tickets_ = 0;
  std::thread::id holder_;
  std::vector<Activity> nested_;  ///< The holder's turns, the innermost last.
  ActivitySeconds seconds_;
  Stopwatch unbooked_;
};

}  // namespace tilesmith
