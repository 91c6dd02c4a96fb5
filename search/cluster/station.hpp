#pragma once

#include <functional>
#include <future>
#include <thread>

#include "search/cluster/mailbox.hpp"
#include "search/cluster/messages.hpp"
#include "search/loop/evaluator.hpp"

namespace tilesmith {

/// The thread that drives one problem's evaluator on one member, so that no one else waits while it measures.
class Station {
 public:
  Station(std::unique_ptr<Evaluator> evaluator, Mailbox<Report>& reports, std::size_t member,
          std::string problem);

  /// Use only its constant members, except in `call`.
  Evaluator& evaluator() const { return *evaluator_; }

  void obey(Order order);

  /// Runs `task` after the orders so far and before the next trial, and gives its result or its exception.
  template <class Task>
  auto call(const Task& task) {
    const auto packaged = std::make_shared<std::packaged_task<decltype(task())()>>(task);
    auto result = packaged->get_future();
    tasks_.push([packaged] { (*packaged)(); });
    return result.get();
  }

 private:
  void serve(const std::stop_token& stop);
  void carry_out(Order& order, Report& answer);
  void guarded(const std::function<void()>& action);
  void send(Report report);

  std::unique_ptr<Evaluator> evaluator_;
  Mailbox<Report>& reports_;
  std::size_t member_;
  std::string problem_;
  Mailbox<std::function<void()>> tasks_;
  std::size_t submitted_ = 0;
  std::optional<double> give_up_us_;
  std::jthread thread_;  // Last, so that it ends before the rest goes.
};

}  // namespace tilesmith
