#pragma once

#include <deque>
#include <functional>
#include <future>
#include <utility>

namespace tilesmith {

/// Runs tasks on several threads, and ends them in the order of their start. So it throws what a loop over
/// the same tasks would throw.
class TaskQueue {
 public:
  /// What is left of a task for the queue's own thread. It may be empty.
  using Ending = std::function<void()>;

  explicit TaskQueue(std::size_t most_at_once) : most_at_once_(most_at_once) {}

  void start(std::function<Ending()> task) {
    if (running_.size() >= most_at_once_) end_first();
    running_.push_back(std::async(std::launch::async, std::move(task)));
  }

  void end_all() {
    while (!running_.empty()) end_first();
  }

 private:
  void end_first() try {
    if (const Ending ending = running_.front().get()) ending();
    running_.pop_front();
  } catch (...) {
    running_.clear();
    throw;
  }

  std::size_t most_at_once_;
  std::deque<std::future<Ending>> running_;
};

}  // namespace tilesmith
