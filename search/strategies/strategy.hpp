#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "core/gpu/counters/metrics.hpp"
#include "core/kernel/device_info.hpp"
#include "search/space/space.hpp"

namespace tilesmith {

/// A trial's result. A later one for the same point replaces it.
struct Observation {
  Point point;
  std::optional<double> score;  ///< Lower is better, and none is a failure.
  Metrics metrics;
};

/// The scores of a related problem, the best first, at the nearest values that this space's parameters have.
/// So a point may break this space's rules.
using Precedent = std::vector<std::pair<Point, double>>;

/// What a strategy knows before the first trial.
struct Briefing {
  const Space& space;  ///< It must outlive the strategy.
  std::uint64_t seed = 0;
  std::optional<DeviceInfo> device;   ///< Only if the families have launch plans.
  std::vector<Precedent> precedents;  ///< The nearest first.
  bool counter_guidance = false;
  /// Whether a family is far behind in the run's other problems. The answer may change during the search.
  std::function<bool(std::size_t family)> is_outclassed;
};

/// Chooses which points come next. It never runs anything, and takes results in any order.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Points that have not been taken. Fewer than `count` only if no more are left.
  std::vector<Point> propose(std::size_t count) {
    std::vector<Point> points;
    for (wanted_ = count; wanted_ > 0; --wanted_) {
      std::optional<Point> point = choose();
      if (!point) break;
      take(*point);
      points.push_back(*std::move(point));
    }
    return points;
  }

  /// Rules out a point that was tried without being proposed, such as one of an earlier run. False if it was
  /// taken.
  bool take(const Point& point) { return taken_.insert(point).second; }

  virtual void observe(const Observation& /*result*/) {}

  /// False if results change nothing, so that it can be asked far ahead.
  virtual bool learns() const { return false; }

 protected:
  virtual std::optional<Point> choose() = 0;
  /// How many points the batch still lacks, counting the one that is being chosen.
  std::size_t wanted() const { return wanted_; }
  std::size_t taken() const { return taken_.size(); }
  bool is_taken(const Point& point) const { return taken_.contains(point); }

 private:
  std::set<Point> taken_;
  std::size_t wanted_ = 0;
};

}  // namespace tilesmith
