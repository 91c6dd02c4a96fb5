#include "core/worker/device_turns.hpp"

#include <utility>

namespace tilesmith {

void DeviceTurns::lock(std::optional<Activity> activity) {
  std::unique_lock state(mutex_);
  if (holder_ == std::this_thread::get_id()) return begin(activity.value_or(nested_.back()));

  const auto place = queue_.emplace(activity > Activity::trials, ++tickets_).first;
  released_.wait(state, [&] { return nested_.empty() && place == queue_.begin(); });
  queue_.erase(place);
  holder_ = std::this_thread::get_id();
  begin(Activity::waiting);
  state.unlock();
  try {
    lock_.lock();
  } catch (...) {
    unlock();
    throw;
  }
  state.lock();
  book();
  nested_.back() = activity.value_or(Activity::set_up);
}

void DeviceTurns::unlock() {
  const std::lock_guard state(mutex_);
  book();
  nested_.pop_back();
  if (!nested_.empty()) return;
  lock_.unlock();
  holder_ = {};
  released_.notify_all();
}

ActivitySeconds DeviceTurns::seconds() const {
  const std::lock_guard state(mutex_);
  ActivitySeconds seconds = seconds_;
  if (!nested_.empty()) seconds[nested_.back()] += unbooked_.seconds();
  return seconds;
}

void DeviceTurns::begin(Activity activity) {
  book();
  nested_.push_back(activity);
}

void DeviceTurns::book() {
  const double seconds = std::exchange(unbooked_, {}).seconds();
  if (!nested_.empty()) seconds_[nested_.back()] += seconds;
}

}  // namespace tilesmith
