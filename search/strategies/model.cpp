#include "search/strategies/model.hpp"

#include <algorithm>
#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <numbers>

#include "search/strategies/by_family.hpp"
#include "search/strategies/surrogate.hpp"

namespace tilesmith {
namespace {

constexpr std::size_t kRandomTrials = 8, kLeastSuccesses = 3;  // Before the surrogate is asked.
constexpr std::size_t kMostObservations = 240;                 // A fit's cost is cubic in them.
constexpr std::size_t kLeaders = 3, kRandomProspects = 200, kClimbs = 3, kClimbers = 4;
constexpr std::size_t kMostValuesTried = 48;  // Of one parameter, among a point's neighbours.
constexpr double kOptimism = 1.8;             // Widens the predicted deviation.

/// The logarithm of the expected improvement on `best`, where higher is better.
double log_improvement(Surrogate::Prediction prediction, double best) {
  const double deviation = kOptimism * prediction.deviation, z = (prediction.mean - best) / deviation;
  const double log_density = -z * z / 2 - std::log(2 * std::numbers::pi) / 2;
  if (z < -6) return std::log(deviation) + log_density - 2 * std::log(-z);  // The sum below would cancel.
  return std::log(deviation * (z * std::erfc(-z / std::numbers::sqrt2) / 2 + std::exp(log_density)));
}

/// One family's trials, and the surrogate that is fitted to them.
class FamilyRecord : public Ranking {
 public:
  explicit FamilyRecord(const FamilySpace& family) : surrogate_(family.description().params) {}

  bool can_fit() const { return results() >= kRandomTrials && successes() >= kLeastSuccesses; }

  /// The targets are normal scores of the ranks, so that a few very slow trials do not flatten the rest.
  void fit() {
    const auto succeeded = static_cast<double>(successes());
    std::vector<Choices> points;
    std::vector<double> targets;
    for (const std::size_t place : kept_places()) {
      const double rank = static_cast<double>(place) < succeeded ? static_cast<double>(place)
                                                                 : std::floor(0.75 * (succeeded - 1));
      points.push_back(ranked(place));
      targets.push_back(boost::math::erfc_inv((2 * rank + 1) / succeeded));
    }
    standardise(targets);
    best_target_ = targets.front();
    const std::size_t interval = points.size() < 50 ? 1 : points.size() < 100 ? 2 : 4;
    surrogate_.fit(points, targets, fits_ == 0 ? 10 : fits_ % interval == 0 ? 2 : 0);
    ++fits_;
  }

  /// Higher is more worth a trial. Kernels tend to like powers of two.
  std::vector<double> promises(const std::vector<Choices>& points) const {
    std::vector<double> all;
    for (const auto& prediction : surrogate_.predict(points)) {
      const double promise =
          log_improvement(prediction, best_target_) - surrogate_.odd_values(points[all.size()]);
      all.push_back(std::isnan(promise) ? -kFailedScore : promise);
    }
    return all;
  }

 private:
  /// All; or of too many, the best and an even sample of the others.
  std::vector<std::size_t> kept_places() const {
    constexpr std::size_t kHalf = kMostObservations / 2;
    std::vector<std::size_t> places(std::min(results(), kMostObservations));
    for (std::size_t i = 0; i < places.size(); ++i)
      places[i] = i < kHalf ? i : kHalf + (i - kHalf) * (results() - kHalf) / (places.size() - kHalf);
    return places;
  }

  static void standardise(std::vector<double>& values) {
    double sum = 0, squares = 0;
    for (const double value : values) {
      sum += value;
      squares += value * value;
    }
    const auto count = static_cast<double>(values.size());
    const double mean = sum / count, deviation = std::sqrt(squares / count - mean * mean);
    for (double& value : values) value = (value - mean) / deviation;
  }

  Surrogate surrogate_;
  std::size_t fits_ = 0;
  double best_target_ = 0;
};

class ModelBased final : public ByFamily {
 public:
  ModelBased(const Space& space, std::uint64_t seed)
      : ByFamily(space, seed), records_(space.families().begin(), space.families().end()) {}

  void observe(const Point& point, std::optional<double> score) override {
    records_[point.family].set(point.choices, score.value_or(kFailedScore));
  }

 private:
  /// A trial counts as a failure until its result arrives, which keeps those under way apart.
  std::optional<Point> choose() override {
    std::optional<Point> point = ByFamily::choose();
    if (point) observe(*point, std::nullopt);
    return point;
  }

  double best_score(std::size_t family) const override { return records_[family].best(); }

  std::optional<Point> choose_in(std::size_t family) override {
    FamilyRecord& record = records_[family];
    const std::vector<Point> drawn = untried_points(family, record.can_fit() ? kRandomProspects : 1);
    if (!record.can_fit()) return drawn.empty() ? std::nullopt : std::optional(drawn.front());
    record.fit();

    std::set<Choices> seen;
    std::vector<Choices> fresh;
    const auto offer = [&](const Point& point) {
      if (seen.insert(point.choices).second) fresh.push_back(point.choices);
    };
    for (const Point& point : drawn) offer(point);
    for (std::size_t place = 0; place < kLeaders; ++place)
      visit_neighbours({family, record.ranked(place)}, offer);

    std::vector<std::pair<double, Choices>> best;
    for (std::size_t climb = 0; !fresh.empty(); ++climb) {
      const std::vector<double> promises = record.promises(fresh);
      for (std::size_t i = 0; i < fresh.size(); ++i) best.emplace_back(promises[i], std::move(fresh[i]));
      fresh.clear();
      std::sort(best.begin(), best.end(), std::greater());
      best.resize(std::min(best.size(), kClimbers));
      if (climb == kClimbs) break;
      for (const auto& [promise, choices] : best) visit_neighbours({family, choices}, offer);
    }
    if (best.empty()) return std::nullopt;
    return Point{family, best.front().second};
  }

  /// The untried points that differ from this one in a single parameter.
  template <class Visitor>
  void visit_neighbours(Point point, const Visitor& visit) {
    const FamilySpace& members = space().families()[point.family];
    for (std::size_t param = 0; param < point.choices.size(); ++param) {
      const std::size_t values = members.description().params[param].values.size();
      const std::uint32_t own = point.choices[param];
      // Of a long list, half of the values tried are the nearest, and the others any.
      constexpr std::size_t kNear = kMostValuesTried / 2;
      for (std::size_t i = 0; i < std::min(values, kMostValuesTried); ++i) {
        point.choices[param] = values <= kMostValuesTried ? i
                               : i < kNear                ? (own + values + i - kNear / 2) % values
                                                          : random().below(values);
        if (point.choices[param] != own && !is_taken(point) && members.contains(point.choices)) visit(point);
      }
      point.choices[param] = own;
    }
  }

  std::vector<FamilyRecord> records_;
};

}  // namespace

std::unique_ptr<Strategy> make_model_strategy(const Space& space, std::uint64_t seed) {
  return std::make_unique<ModelBased>(space, seed);
}

}  // namespace tilesmith
