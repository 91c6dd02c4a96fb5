// Tries the neighbours of the best point so far, and random points when they are used up.
#include <tilesmith_strategy.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

using Point = std::vector<std::uint32_t>;

struct tilesmith_search {
  const tilesmith_space* space;
  std::mt19937_64 random;
  Point best;
  double best_score = HUGE_VAL;
};

namespace {

std::vector<Point> open_neighbours(const tilesmith_space& space, const Point& centre) {
  std::vector<Point> found;
  for (std::size_t param = 0; param < centre.size(); ++param) {
    Point point = centre;
    for (point[param] = 0; point[param] < space.value_counts[param]; ++point[param]) {
      if (space.is_open(space.context, point.data()) != 0) found.push_back(point);
    }
  }
  return found;
}

tilesmith_search* create(const tilesmith_space* space, std::uint64_t seed) noexcept {
  return new (std::nothrow) tilesmith_search{space, std::mt19937_64(seed), {}};
}

// One point at a time, so that each follows from the latest results.
std::size_t propose(tilesmith_search* search, std::uint32_t* points, std::size_t /*most*/) noexcept {
  const tilesmith_space& space = *search->space;
  const std::vector<Point> neighbours = open_neighbours(space, search->best);
  if (neighbours.empty()) return space.draw(space.context, points);
  std::ranges::copy(neighbours[search->random() % neighbours.size()], points);
  return 1;
}

void observe(tilesmith_search* search, const std::uint32_t* point, double score) noexcept {
  if (score >= search->best_score) return;
  search->best.assign(point, point + search->space->params);
  search->best_score = score;
}

void destroy(tilesmith_search* search) noexcept {
  delete search;
}

}  // namespace

const tilesmith_strategy* tilesmith_strategy_entry() {
  static const tilesmith_strategy strategy{
      sizeof strategy, TILESMITH_STRATEGY_ABI, "hill_climb", create, propose, observe, destroy};
  return &strategy;
}
