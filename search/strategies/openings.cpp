#include "search/strategies/openings.hpp"

#include <algorithm>
#include <cmath>

namespace tilesmith {
namespace {

/// A family whose best was this far behind, in every related problem that tried it, gets one start.
constexpr double kFarBehind = 0.5;

std::vector<Point> earlier_leaders(const Precedent& precedent, const Space& space) {
  constexpr std::size_t kLeaders = 3;
  std::vector<Point> leaders;
  for (const auto& [point, score] : precedent) {
    if (leaders.size() == kLeaders) break;
    if (space.admits(point)) leaders.push_back(point);
  }
  return leaders;
}

bool was_far_behind(std::size_t family, const std::vector<Precedent>& precedents) {
  bool was_tried = false;
  for (const Precedent& precedent : precedents) {
    const auto best =
        std::ranges::find(precedent, family, [](const auto& entry) { return entry.first.family; });
    if (best == precedent.end()) continue;
    const double lead = precedent.front().second;
    if (best->second <= lead + kFarBehind * std::abs(lead)) return false;
    was_tried = true;
  }
  return was_tried;
}

std::vector<Point> starts_of(const Description& family, const Space& space) {
  std::vector<Point> starts;
  for (const Assignment& values : family.start) {
    if (auto point = space.locate(make_candidate(family, values))) starts.push_back(*std::move(point));
  }
  return starts;
}

}  // namespace

std::deque<Point> openings(const Briefing& briefing) {
  const Space& space = briefing.space;
  std::vector<std::vector<Point>> lists;
  for (const Precedent& precedent : briefing.precedents) lists.push_back(earlier_leaders(precedent, space));
  std::vector<Point> long_shots;
  for (std::size_t family = space.families().size(); family-- > 0;) {  // Later ones tend to be faster.
    std::vector<Point> starts = starts_of(space.families()[family].description(), space);
    if (starts.empty() || !was_far_behind(family, briefing.precedents)) {
      lists.push_back(std::move(starts));
    } else {
      long_shots.push_back(starts.front());
    }
  }

  // Round by round, so that a short run sees something of each list.
  std::deque<Point> order;
  for (std::size_t round = 0; !lists.empty(); ++round) {
    std::erase_if(lists, [round](const std::vector<Point>& list) { return list.size() <= round; });
    for (const std::vector<Point>& list : lists) order.push_back(list[round]);
  }
  order.insert(order.end(), long_shots.begin(), long_shots.end());
  return order;
}

}  // namespace tilesmith
