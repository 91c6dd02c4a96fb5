#include "search/strategies/built_in.hpp"

#include "search/strategies/by_family.hpp"

namespace tilesmith {
namespace {

// A temperature is the loss, as a share of the score, that is accepted one time in e.
constexpr double kHottest = 0.05, kColdest = 0.005;
constexpr std::size_t kRandomTrials = 16, kFirstCooling = 40;

/// The number of trials is not known beforehand, so it cools again and again, each time for twice as long.
double temperature(std::size_t trials) {
  std::size_t length = kFirstCooling;
  for (; trials >= length; length *= 2) trials -= length;
  return kHottest * std::pow(kColdest / kHottest, static_cast<double>(trials) / static_cast<double>(length));
}

class Annealing final : public ByFamily {
 public:
  explicit Annealing(const Briefing& briefing)
      : ByFamily(briefing), walkers_(briefing.space.families().size()) {}

  // A result is weighed against where the walk is when it arrives, wherever it was proposed from.
  void observe(const Observation& result) override {
    ByFamily::observe(result);
    const Ranking& known = ranking(result.point.family);
    std::optional<Choices>& walker = walkers_[result.point.family];
    if (!result.score) return;
    const double here = walker ? *known.score_of(*walker) : kFailedScore;
    const double heat = known.results() > kRandomTrials ? temperature(known.results() - kRandomTrials) : 0;
    if (*result.score < here || *result.score - here < -heat * std::abs(here) * std::log1p(-random().unit()))
      walker = result.point.choices;
  }

 private:
  std::optional<Point> choose_in(std::size_t family) override {
    const std::optional<Choices>& walker = walkers_[family];
    if (!walker || ranking(family).results() < kRandomTrials) return any_untried(family);
    return first_open(family, [&] {
      Point step{family, *walker};
      mutate(step);
      return step;
    });
  }

  std::vector<std::optional<Choices>> walkers_;
};

}  // namespace

std::unique_ptr<Strategy> make_annealing_strategy(const Briefing& briefing) {
  return std::make_unique<Annealing>(briefing);
}

}  // namespace tilesmith
