#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "core/base/stopwatch.hpp"

namespace tilesmith {

/// How long to sleep before polling again: a small share of the time for which nothing has happened.
inline std::chrono::duration<double> nap_after(const Stopwatch& quiet) {
  return std::chrono::duration<double>(std::clamp(quiet.seconds() / 16, 1e-3, 0.02));
}

/// A queue between threads.
template <class T>
class Mailbox {
 public:
  void push(T item) {
    const std::lock_guard lock(mutex_);
    items_.push_back(std::move(item));
    filled_.notify_one();
  }

  T pop() {
    std::optional<T> item;
    while (!(item = pop(std::chrono::hours(1)))) {
    }
    return *std::move(item);
  }

  std::optional<T> pop(std::chrono::duration<double> patience) {
    std::unique_lock lock(mutex_);
    if (!filled_.wait_for(lock, patience, [this] { return !items_.empty(); })) return std::nullopt;
    std::optional<T> item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> items_;
};

}  // namespace tilesmith
