#pragma once

#include <functional>
#include <future>
#include <thread>

#include "search/cluster/mailbox.hpp"
#include "search/cluster/messages.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// The thread that drives one member's evaluators, so that no one else waits while it measures.
/// They must outlive it, or their last order must be followed by `release`.
class Station {
 public:
  Station(Mailbox<Report>& reports, std::size_t member);

  void obey(Evaluator& evaluator, Order order);

  /// Runs `task` after the orders so far and before the next trial, and gives its result or its exception.
  template <class Task>
  auto call(const Task& task) {
    const auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(task);
    auto result = packaged->get_future();
    tasks_.push([packaged] { (*packaged)(); });
    return result.get();
  }

  /// Returns once the thread has let go of `evaluator`.
  void release(const Evaluator& evaluator);

 private:
  void serve(const std::stop_token& stop);
  void carry_out(Evaluator& evaluator, const Order& order);
  void guarded(const std::function<void()>& action);
  void send(Report report);

  Mailbox<Report>& reports_;
  std::size_t member_;
  Mailbox<std::function<void()>> tasks_;
  Evaluator* evaluator_ = nullptr;  ///< The one that has the `submitted_` candidates.
  std::size_t submitted_ = 0;
  std::optional<double> give_up_us_;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace tilesmith
