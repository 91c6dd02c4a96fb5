#pragma once

#include <deque>

#include "search/space/random.hpp"
#include "search/strategies/ranking.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// A strategy that searches each family apart. It tries their `start` candidates, and then gives most trials
/// to the families that lead.
class ByFamily : public Strategy {
 protected:
  ByFamily(const Space& space, std::uint64_t seed);

  std::optional<Point> choose() override;

  /// A point of this family that has not been taken, or nothing if none is left.
  virtual std::optional<Point> choose_in(std::size_t family) = 0;
  /// kFailedScore until a trial of it has succeeded.
  virtual double best_score(std::size_t family) const = 0;

  /// Up to `count` listed points that have not been taken, at random.
  std::vector<Point> untried_points(std::size_t family, std::size_t count);

  const Space& space() const { return space_; }
  Random& random() { return random_; }

 private:
  struct Share {
    std::vector<std::size_t> untried;  ///< Listed places. Some may have been taken since.
    std::size_t proposed = 0;
    bool exhausted = false;
  };

  std::optional<std::size_t> choose_family();

  const Space& space_;
  Random random_;
  std::vector<Share> shares_;
  std::deque<Point> starts_;
};

}  // namespace tilesmith
