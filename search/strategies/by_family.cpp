#include "search/strategies/by_family.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilesmith {

ByFamily::ByFamily(const Space& space, std::uint64_t seed) : space_(space), random_(seed) {
  std::size_t longest = 0;
  for (const FamilySpace& family : space.families()) {
    std::vector<std::size_t>& places = shares_.emplace_back().untried;
    places.resize(family.size());
    std::iota(places.begin(), places.end(), 0);
    longest = std::max(longest, family.description().start.size());
  }
  // Round by round, so that a short run sees every family. Later families tend to be the faster ones.
  for (std::size_t round = 0; round < longest; ++round) {
    for (auto family = space.families().rbegin(); family != space.families().rend(); ++family) {
      const Description& description = family->description();
      if (round >= description.start.size()) continue;
      if (auto point = space.locate(make_candidate(description, description.start[round])))
        starts_.push_back(*point);
    }
  }
}

std::optional<Point> ByFamily::choose() {
  for (; !starts_.empty(); starts_.pop_front()) {
    if (!is_taken(starts_.front())) return starts_.front();
  }
  while (const auto family = choose_family()) {
    std::optional<Point> point = choose_in(*family);
    shares_[*family].exhausted = !point;
    if (!point) continue;
    ++shares_[*family].proposed;
    return point;
  }
  return std::nullopt;
}

// A family at half the leader's speed gets about a sixteenth of its trials, and more while little is known.
std::optional<std::size_t> ByFamily::choose_family() {
  double lead = kFailedScore;
  for (std::size_t family = 0; family < shares_.size(); ++family) lead = std::min(lead, best_score(family));
  std::vector<double> cumulative;
  for (std::size_t family = 0; family < shares_.size(); ++family) {
    const double best = best_score(family);
    const double gap = std::isfinite(best) ? (best - lead) / std::max(std::abs(lead), 1e-30) : kFailedScore;
    const double curiosity = 1 / std::pow(1 + static_cast<double>(shares_[family].proposed) / 2, 2);
    const double weight = shares_[family].exhausted ? 0 : std::pow(1 + gap, -4) + curiosity;
    cumulative.push_back((cumulative.empty() ? 0 : cumulative.back()) + weight);
  }
  if (cumulative.back() == 0) return std::nullopt;
  return std::upper_bound(cumulative.begin(), cumulative.end(), random_.unit() * cumulative.back()) -
         cumulative.begin();
}

std::vector<Point> ByFamily::untried_points(std::size_t family, std::size_t count) {
  std::vector<std::size_t>& untried = shares_[family].untried;
  std::vector<Point> found;
  while (!untried.empty() && found.size() < count) {
    std::swap(untried.back(), untried[random_.below(untried.size())]);
    Point point{family, space_.families()[family].at(untried.back())};
    if (is_taken(point)) {
      untried.pop_back();
    } else {
      found.push_back(std::move(point));
    }
  }
  return found;
}

}  // namespace tilesmith
