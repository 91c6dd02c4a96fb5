#pragma once

#include <deque>
#include <functional>

#include "search/space/random.hpp"
#include "search/strategies/ranking.hpp"
#include "search/strategies/strategy.hpp"

namespace tilesmith {

/// A strategy that searches each family apart. It tries the winners of related problems and the families'
/// `start` candidates, and then gives most trials to the families that lead.
class ByFamily : public Strategy {
 public:
  void observe(const Observation& result) override;
  bool learns() const override { return true; }

 protected:
  explicit ByFamily(const Briefing& briefing);

  std::optional<Point> choose() override;

  /// A point of this family that has not been taken, or nothing if none is left.
  virtual std::optional<Point> choose_in(std::size_t family) = 0;

  /// True if it is in the space and has not been taken.
  bool is_open(const Point& point) const;

  /// Up to `count` listed points that have not been taken, at random.
  std::vector<Point> untried_points(std::size_t family, std::size_t count);
  std::optional<Point> any_untried(std::size_t family);

  /// The open points that differ from this one in a single parameter.
  std::vector<Point> neighbours(Point point);

  /// Changes one parameter: as often to the next value in its list as to any other.
  void mutate(Point& point);

  /// An open point that `attempt` gives. Where the rules tie parameters together, or all that it gives have
  /// been tried, they are mutated more and more. The last resort is any untried point.
  std::optional<Point> first_open(std::size_t family, const std::function<Point()>& attempt);

  const std::vector<Parameter>& params(std::size_t family) const;
  const Ranking& ranking(std::size_t family) const { return shares_[family].ranking; }
  Random& random() { return random_; }

 private:
  struct Share {
    Ranking ranking;
    std::vector<std::size_t> untried;  ///< Listed places. Some may have been taken since.
    std::size_t proposed = 0;
    std::deque<Point> put_off;  ///< Openings that wait until it is this family's turn.
    bool exhausted = false;
  };

  /// The best score of a family that has one, as a share of the leader's speed.
  double speed_of(const Share& share) const;
  bool is_long_shot(std::size_t family) const;
  std::optional<std::size_t> choose_family();

  const Space& space_;
  Random random_;
  std::function<bool(std::size_t)> is_outclassed_;
  std::vector<Share> shares_;
  std::deque<Point> openings_;
};

}  // namespace tilesmith
