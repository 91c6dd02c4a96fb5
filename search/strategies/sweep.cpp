#include "search/strategies/built_in.hpp"

#include <numeric>

#include "search/space/random.hpp"

namespace tilesmith {
namespace {

class Sweep final : public Strategy {
 public:
  Sweep(const Space& space, std::optional<Random> shuffler) : space_(space), order_(space.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    if (shuffler) shuffler->shuffle(order_);
  }

 private:
  std::optional<Point> choose() override {
    while (next_ < order_.size()) {
      Point point = space_.at(order_[next_++]);
      if (!is_taken(point)) return point;
    }
    return std::nullopt;
  }

  const Space& space_;
  std::vector<std::size_t> order_;
  std::size_t next_ = 0;
};

}  // namespace

std::unique_ptr<Strategy> make_exhaustive_strategy(const Briefing& briefing) {
  return std::make_unique<Sweep>(briefing.space, std::nullopt);
}

std::unique_ptr<Strategy> make_random_strategy(const Briefing& briefing) {
  return std::make_unique<Sweep>(briefing.space, Random(briefing.seed));
}

}  // namespace tilesmith
