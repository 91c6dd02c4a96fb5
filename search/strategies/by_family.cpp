#include "search/strategies/by_family.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tilesmith {
namespace {

/// A family whose best was this far behind, in every related problem that tried it, gets one start.
constexpr double kFarBehind = 0.5;

std::vector<Point> earlier_leaders(const Precedent& precedent, const Space& space, std::size_t most) {
  std::vector<Point> leaders;
  for (const auto& [point, score] : precedent) {
    if (leaders.size() == most) break;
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

/// The points that are worth trying before any result is in, in order: the best of related problems, and the
/// families' `start` candidates. A point may come twice.
std::deque<Point> openings(const Briefing& briefing) {
  const Space& space = briefing.space;
  std::vector<std::vector<Point>> lists;
  constexpr std::size_t kLeaders = 3;  // Of all related problems together.
  for (const Precedent& precedent : briefing.precedents)
    lists.push_back(earlier_leaders(precedent, space, (kLeaders - 1) / briefing.precedents.size() + 1));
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

}  // namespace

ByFamily::ByFamily(const Briefing& briefing)
    : space_(briefing.space),
      random_(briefing.seed),
      is_outclassed_(briefing.is_outclassed),
      openings_(openings(briefing)) {
  for (const FamilySpace& family : space_.families()) {
    std::vector<std::size_t>& places = shares_.emplace_back().untried;
    places.resize(family.size());
    std::iota(places.begin(), places.end(), 0);
  }
}

void ByFamily::observe(const Observation& result) {
  shares_[result.point.family].ranking.set(result.point.choices, result.score.value_or(kFailedScore));
}

std::optional<Point> ByFamily::choose() {
  constexpr double kContends = 0.8;
  for (; !openings_.empty(); openings_.pop_front()) {
    const Point& point = openings_.front();
    Share& share = shares_[point.family];
    if (is_taken(point)) continue;
    if (is_long_shot(point.family) || (std::isfinite(share.ranking.best()) && speed_of(share) < kContends)) {
      share.put_off.push_back(point);
    } else {
      ++share.proposed;
      return point;
    }
  }
  while (const auto family = choose_family()) {
    Share& share = shares_[*family];
    std::erase_if(share.put_off, [this](const Point& point) { return is_taken(point); });
    std::optional<Point> point = share.put_off.empty() ? choose_in(*family) : share.put_off.front();
    share.exhausted = !point;
    if (!point) continue;
    ++share.proposed;
    return point;
  }
  return std::nullopt;
}

double ByFamily::speed_of(const Share& share) const {
  double lead = kFailedScore;
  for (const Share& other : shares_) lead = std::min(lead, other.ranking.best());
  const double best = share.ranking.best();
  return std::isfinite(best) ? 1 / (1 + (best - lead) / std::max(std::abs(lead), 1e-30)) : 0;
}

// A short search cannot afford to try every family. A longer one comes to them all.
bool ByFamily::is_long_shot(std::size_t family) const {
  constexpr std::size_t kShortSearch = 48;
  return taken() < kShortSearch && is_outclassed_ && is_outclassed_(family);
}

// A family at half the leader's speed gets about a sixteenth of its trials, and more while little is known.
std::optional<std::size_t> ByFamily::choose_family() {
  constexpr double kLastResort = 1e-6;
  std::vector<double> cumulative;
  for (std::size_t family = 0; family < shares_.size(); ++family) {
    const Share& share = shares_[family];
    const double speed = speed_of(share);
    const double curiosity =
        (speed > 0 ? speed : 1) / std::pow(1 + static_cast<double>(share.proposed) / 2, 2);
    const double weight = share.exhausted        ? 0
                          : is_long_shot(family) ? kLastResort
                                                 : std::pow(speed, 4) + curiosity;
    cumulative.push_back((cumulative.empty() ? 0 : cumulative.back()) + weight);
  }
  if (cumulative.back() == 0) return std::nullopt;
  return std::upper_bound(cumulative.begin(), cumulative.end(), random_.unit() * cumulative.back()) -
         cumulative.begin();
}

const std::vector<Parameter>& ByFamily::params(std::size_t family) const {
  return space_.families()[family].description().params;
}

bool ByFamily::is_open(const Point& point) const {
  return !is_taken(point) && space_.admits(point);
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

std::optional<Point> ByFamily::any_untried(std::size_t family) {
  std::vector<Point> found = untried_points(family, 1);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

std::vector<Point> ByFamily::neighbours(Point point) {
  // Of a long list, half of the values tried are the nearest, and the others any.
  constexpr std::size_t kMostValues = 48, kNear = kMostValues / 2;
  std::vector<Point> found;
  for (std::size_t param = 0; param < point.choices.size(); ++param) {
    const std::size_t values = params(point.family)[param].values.size();
    const std::uint32_t own = point.choices[param];
    for (std::size_t i = 0; i < std::min(values, kMostValues); ++i) {
      point.choices[param] = values <= kMostValues ? i
                             : i < kNear           ? (own + values + i - kNear / 2) % values
                                                   : random_.below(values);
      if (point.choices[param] != own && is_open(point)) found.push_back(point);
    }
    point.choices[param] = own;
  }
  return found;
}

std::optional<Point> ByFamily::first_open(std::size_t family, const std::function<Point()>& attempt) {
  constexpr std::size_t kTriesPerMutation = 20, kMostMutations = 6;
  for (std::size_t tries = 0; tries < kTriesPerMutation * kMostMutations; ++tries) {
    Point point = attempt();
    for (std::size_t i = 0; i < tries / kTriesPerMutation; ++i) mutate(point);
    if (is_open(point)) return point;
  }
  return any_untried(family);
}

void ByFamily::mutate(Point& point) {
  std::vector<std::size_t> varied;
  for (std::size_t param = 0; param < point.choices.size(); ++param) {
    if (params(point.family)[param].values.size() > 1) varied.push_back(param);
  }
  if (varied.empty()) return;
  const std::size_t param = varied[random_.below(varied.size())];
  const std::size_t values = params(point.family)[param].values.size();
  std::uint32_t& choice = point.choices[param];
  if (random_.unit() < 0.5) {
    choice = (choice + 1 + random_.below(values - 1)) % values;
  } else {
    const bool goes_up = choice == 0 || (choice + 1 < values && random_.unit() < 0.5);
    choice = goes_up ? choice + 1 : choice - 1;
  }
}

}  // namespace tilesmith
