#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "search/space/space.hpp"

namespace tilesmith {

/// Chooses which point comes next. It never runs anything, and takes results in any order.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// A point that has not been taken, or nothing if none is left.
  std::optional<Point> propose() {
    std::optional<Point> point = choose();
    if (point) take(*point);
    return point;
  }

  /// Rules out a point that was tried without being proposed, such as one of an earlier run. False if it was
  /// taken.
  bool take(const Point& point) { return taken_.insert(point).second; }

  /// A lower score is better, and none is a failure. A later result for a point replaces the earlier one.
  virtual void observe(const Point& /*point*/, std::optional<double> /*score*/) {}

 protected:
  virtual std::optional<Point> choose() = 0;
  bool is_taken(const Point& point) const { return taken_.contains(point); }

 private:
  std::set<Point> taken_;
};

std::vector<std::string> strategy_names();

/// `space` must outlive the strategy.
std::unique_ptr<Strategy> make_strategy(const std::string& name, const Space& space, std::uint64_t seed);

}  // namespace tilesmith
