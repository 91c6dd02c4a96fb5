#include "search/strategies/guided.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "search/strategies/by_family.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t kBlindTrials = 6;    // Results that a family needs before they guide it.
constexpr std::size_t kShortlist = 6;      // Points that are weighed for each proposal.
constexpr double kExploreShare = 0.2;      // Proposals that ignore the leaders.
constexpr double kLeaderStickiness = 0.5;  // The chance of varying a leader rather than looking further down.

/// What is known about one family.
class FamilyModel : public Ranking {
 public:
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

  std::map<std::pair<std::size_t, std::uint32_t>, Tally> tallies_;
  std::size_t fitted_ = 0;
};

class Guided final : public ByFamily {
 public:
  Guided(const Space& space, std::uint64_t seed) : ByFamily(space, seed), models_(space.families().size()) {}

  void observe(const Point& point, std::optional<double> score) override {
    models_[point.family].set(point.choices, score.value_or(kFailedScore));
  }

 private:
  double best_score(std::size_t family) const override { return models_[family].best(); }

  std::optional<Point> choose_in(std::size_t family) override {
    FamilyModel& model = models_[family];
    const bool is_blind = model.results() < kBlindTrials;
    std::vector<Point> shortlist;
    if (!is_blind && random().unit() >= kExploreShare) shortlist = near_a_leader(family);
    if (shortlist.empty()) shortlist = untried_points(family, is_blind ? 1 : kShortlist);
    if (shortlist.empty()) return std::nullopt;
    return *std::max_element(shortlist.begin(), shortlist.end(), [&](const Point& a, const Point& b) {
      return model.promise(a.choices) < model.promise(b.choices);
    });
  }

  /// Changes one parameter of a leader; or more, when the rules tie parameters together or its neighbours are
  /// used up.
  std::vector<Point> near_a_leader(std::size_t family) {
    constexpr std::size_t kTriesPerDistance = 48, kFarthest = 3;
    const FamilyModel& model = models_[family];
    const FamilySpace& members = space().families()[family];
    const std::vector<Parameter>& params = members.description().params;
    std::size_t leader = 0;
    while (leader + 1 < model.results() && random().unit() >= kLeaderStickiness) ++leader;

    std::vector<Point> found;
    for (std::size_t tries = 0; tries < kTriesPerDistance * kFarthest && found.size() < kShortlist; ++tries) {
      Point point{family, model.ranked(leader)};
      for (std::size_t changes = 1 + tries / kTriesPerDistance; changes > 0; --changes) {
        const std::size_t param = random().below(params.size());
        point.choices[param] = vary(point.choices[param], params[param].values.size());
      }
      if (!is_taken(point) && members.contains(point.choices)) found.push_back(std::move(point));
    }
    return found;
  }

  /// As often the next value in the list as any other.
  std::uint32_t vary(std::size_t choice, std::size_t values) {
    if (random().unit() < 0.5) return random().below(values);
    return random().unit() < 0.5 ? std::min(choice + 1, values - 1) : std::max<std::size_t>(choice, 1) - 1;
  }

  std::vector<FamilyModel> models_;
};

}  // namespace

std::unique_ptr<Strategy> make_guided_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<Guided>(space, seed);
}

}  // namespace tilesmith
