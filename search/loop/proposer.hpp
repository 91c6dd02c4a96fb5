#pragma once

#include <future>
#include <utility>

#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// Lets a strategy think on a thread of its own, while the caller keeps the GPU busy. Results reach it in the
/// order in which they were given, before its next proposal.
class Proposer {
 public:
  explicit Proposer(std::unique_ptr<Strategy> strategy) : strategy_(std::move(strategy)) {}

  bool learns() const { return strategy_->learns(); }

  /// As Strategy::take. Only before the first request.
  bool take(const Point& point) { return strategy_->take(point); }

  void observe(Observation result) {
    if (learns()) news_.push_back(std::move(result));
  }

  /// Starts on `count` points, unless the last request has yet to be collected. A caller that `will_wait`
  /// spares the thread, which on a busy machine takes longer to start than a replayed trial does.
  void request(std::size_t count, bool will_wait) {
    if (proposals_.valid() || count == 0) return;
    proposals_ = std::async(will_wait ? std::launch::deferred : std::launch::async,
                            [this, count, news = std::exchange(news_, {})] {
                              for (const Observation& result : news) strategy_->observe(result);
                              return strategy_->propose(count);
                            });
  }

  /// The points of the last request; none if they are not ready and it may not `wait`.
  std::vector<Point> collect(bool wait) {
    if (!proposals_.valid()) return {};
    if (!wait && proposals_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return {};
    return proposals_.get();
  }

 private:
  std::unique_ptr<Strategy> strategy_;
  std::vector<Observation> news_;
  std::future<std::vector<Point>> proposals_;  // Last, as its thread uses the strategy until it is destroyed.
};

}  // namespace tilesmith
