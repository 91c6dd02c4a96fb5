#include "search/strategies/guided.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>
#include <utility>

#include "search/space/random.hpp"

namespace tilesmith {
namespace {

constexpr double kFailedScore = std::numeric_limits<double>::infinity();
constexpr std::size_t kBlindTrials = 6;    // Results that a family needs before they guide it.
constexpr std::size_t kShortlist = 6;      // Points that are weighed for each proposal.
constexpr double kExploreShare = 0.2;      // Proposals that ignore the leaders.
constexpr double kLeaderStickiness = 0.5;  // The chance of varying a leader rather than looking further down.

/// What is known about one family.
class FamilyModel {
 public:
  explicit FamilyModel(const FamilySpace& space) : unseen(space.size()) {
    std::iota(unseen.begin(), unseen.end(), 0);
  }

  void observe(const Choices& choices, double score) {
    const auto [known, is_new] = scores_.try_emplace(choices, score);
    if (!is_new) std::erase(ranking_, std::pair(std::exchange(known->second, score), choices));
    const std::pair entry(score, choices);
    ranking_.insert(std::lower_bound(ranking_.begin(), ranking_.end(), entry), entry);
  }

  std::size_t results() const { return ranking_.size(); }
  double best() const {
    if (ranking_.empty()) return kFailedScore;
    return ranking_.front().first;
  }
  const Choices& ranked(std::size_t place) const { return ranking_[place].second; }

  /// Higher for values that the leaders have, and for values that have hardly been tried.
  double promise(const Choices& choices) {
    if (results() > fitted_ + fitted_ / 32) fit();
    double total = 0;
    for (std::size_t param = 0; param < choices.size(); ++param) {
      const Tally& tally = tallies_[{param, choices[param]}];
      total += tally.merit / (tally.count + 1) + 0.2 / std::sqrt(tally.count + 1);
    }
    return total;
  }

  std::vector<std::size_t> unseen;  ///< Listed places. Some may have been taken since.
  std::size_t proposed = 0;
  bool exhausted = false;

 private:
  struct Tally {
    double merit = 0, count = 0;
  };

  // Ranks rather than scores, so that one very slow candidate does not condemn all of its values.
  void fit() {
    tallies_.clear();
    fitted_ = results();
    for (std::size_t place = 0; place < fitted_; ++place) {
      const double rank = 1 - (static_cast<double>(place) + 0.5) / static_cast<double>(fitted_);
      for (std::size_t param = 0; param < ranked(place).size(); ++param) {
        Tally& tally = tallies_[{param, ranked(place)[param]}];
        tally.merit += rank * rank - 1.0 / 3;
        ++tally.count;
      }
    }
  }

  std::map<Choices, double> scores_;
  std::vector<std::pair<double, Choices>> ranking_;
  std::map<std::pair<std::size_t, std::uint32_t>, Tally> tallies_;
  std::size_t fitted_ = 0;
};

class Guided final : public Strategy {
 public:
  Guided(const Space& space, std::uint64_t seed) : space_(space), random_(seed) {
    std::size_t longest = 0;
    for (const FamilySpace& family : space.families()) {
      models_.emplace_back(family);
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

  void observe(const Point& point, std::optional<double> score) override {
    models_[point.family].observe(point.choices, score.value_or(kFailedScore));
  }

 private:
  std::optional<Point> choose() override {
    for (; !starts_.empty(); starts_.pop_front()) {
      if (!is_taken(starts_.front())) return starts_.front();
    }
    while (const auto family = choose_family()) {
      FamilyModel& model = models_[*family];
      std::vector<Point> shortlist;
      if (model.results() >= kBlindTrials && random_.unit() >= kExploreShare)
        shortlist = near_a_leader(*family);
      if (shortlist.empty()) shortlist = unseen_points(*family);
      model.exhausted = shortlist.empty();
      if (model.exhausted) continue;
      ++model.proposed;
      return *std::max_element(shortlist.begin(), shortlist.end(), [&](const Point& a, const Point& b) {
        return model.promise(a.choices) < model.promise(b.choices);
      });
    }
    return std::nullopt;
  }

  /// A family at half the leader's speed gets about a sixteenth of its trials, and more while little is
  /// known.
  std::optional<std::size_t> choose_family() {
    double lead = kFailedScore;
    for (const FamilyModel& model : models_) lead = std::min(lead, model.best());
    std::vector<double> cumulative;
    for (const FamilyModel& model : models_) {
      const double gap = std::isfinite(model.best()) ? (model.best() - lead) / std::max(std::abs(lead), 1e-30)
                                                     : kFailedScore;
      const double curiosity = 1 / std::pow(1 + static_cast<double>(model.proposed) / 2, 2);
      const double weight = model.exhausted ? 0 : std::pow(1 + gap, -4) + curiosity;
      cumulative.push_back((cumulative.empty() ? 0 : cumulative.back()) + weight);
    }
    if (cumulative.back() == 0) return std::nullopt;
    return std::upper_bound(cumulative.begin(), cumulative.end(), random_.unit() * cumulative.back()) -
           cumulative.begin();
  }

  /// Changes one parameter of a leader; or more, when the rules tie parameters together or its neighbours are
  /// used up.
  std::vector<Point> near_a_leader(std::size_t family) {
    constexpr std::size_t kTriesPerDistance = 48, kFarthest = 3;
    const FamilyModel& model = models_[family];
    const FamilySpace& space = space_.families()[family];
    const std::vector<Parameter>& params = space.description().params;
    std::size_t leader = 0;
    while (leader + 1 < model.results() && random_.unit() >= kLeaderStickiness) ++leader;

    std::vector<Point> found;
    for (std::size_t tries = 0; tries < kTriesPerDistance * kFarthest && found.size() < kShortlist; ++tries) {
      Point point{family, model.ranked(leader)};
      for (std::size_t changes = 1 + tries / kTriesPerDistance; changes > 0; --changes) {
        const std::size_t param = random_.below(params.size());
        point.choices[param] = vary(point.choices[param], params[param].values.size());
      }
      if (!is_taken(point) && space.contains(point.choices)) found.push_back(std::move(point));
    }
    return found;
  }

  /// As often the next value in the list as any other.
  std::uint32_t vary(std::size_t choice, std::size_t values) {
    if (random_.unit() < 0.5) return random_.below(values);
    return random_.unit() < 0.5 ? std::min(choice + 1, values - 1) : std::max<std::size_t>(choice, 1) - 1;
  }

  std::vector<Point> unseen_points(std::size_t family) {
    FamilyModel& model = models_[family];
    const std::size_t wanted = model.results() < kBlindTrials ? 1 : kShortlist;
    std::vector<Point> found;
    while (!model.unseen.empty() && found.size() < wanted) {
      std::swap(model.unseen.back(), model.unseen[random_.below(model.unseen.size())]);
      Point point{family, space_.families()[family].at(model.unseen.back())};
      if (is_taken(point)) {
        model.unseen.pop_back();
      } else {
        found.push_back(std::move(point));
      }
    }
    return found;
  }

  const Space& space_;
  Random random_;
  std::vector<FamilyModel> models_;
  std::deque<Point> starts_;
};

}  // namespace

std::unique_ptr<Strategy> make_guided_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<Guided>(space, seed);
}

}  // namespace tilesmith
