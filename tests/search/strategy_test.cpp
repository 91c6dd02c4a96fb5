#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "search/loop/family_standings.hpp"
#include "search/loop/history.hpp"
#include "search/loop/ledger.hpp"
#include "search/strategies/registry.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

constexpr const char* kFiveOfEight =
    "A = 'range(8)', B = 'range(8)', C = 'range(8)', D = 'range(8)', E = 'range(8)'";

/// The least is 10, at (1, 2, 3, 4, 5).
double bowl(const Point& point) {
  double sum = 10;
  for (std::size_t i = 0; i < point.choices.size(); ++i)
    sum += std::pow(static_cast<double>(point.choices[i]) - static_cast<double>(i + 1), 2);
  return sum;
}

class Strategies : public Sandbox {
 protected:
  using Scorer = std::function<std::optional<double>(const Point&)>;

  const Space& kernel(const std::string& params, const std::string& more = "grid = 1\nblock = 1") {
    write("k.cu", "");
    problems_ = problems(fmt::format(
        "[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = 'k'\nreference = {{}}\nparams = {{ {} }}\n{}\n"
        "args = [{{ name = 'y', type = 'f32', shape = [1], role = 'out' }}]\n",
        params, more));
    return space_.emplace(problems_.front());
  }

  /// Asks for batches of three, and answers each backwards and a batch late.
  std::vector<Point> trace(const std::string& name, const Briefing& briefing, std::size_t most,
                           const Scorer& score) const {
    const auto strategy = registry.make(name, briefing);
    std::vector<Point> points, waiting;
    while (points.size() < most) {
      const std::vector<Point> batch = strategy->propose(std::min<std::size_t>(3, most - points.size()));
      if (batch.empty()) break;
      points.insert(points.end(), batch.begin(), batch.end());
      for (const Point& point : std::exchange(waiting, {batch.rbegin(), batch.rend()}))
        strategy->observe({point, score(point), metrics ? metrics(point) : Metrics()});
    }
    return points;
  }

  /// The sum over some seeds of how far the best trial is from the bottom of the bowl.
  double excess(const std::string& name, Briefing briefing, std::size_t trials,
                std::size_t seeds = 12) const {
    double total = 0;
    for (briefing.seed = 0; briefing.seed < seeds; ++briefing.seed)
      total += bowl(std::ranges::min(trace(name, briefing, trials, bowl), {}, bowl)) - 10;
    return total;
  }

  StrategyRegistry registry{{build_dir() / "examples/strategy"}};
  std::function<Metrics(const Point&)> metrics;

 private:
  std::vector<Problem> problems_;
  std::optional<Space> space_;
};

TEST_F(Strategies, EachVisitsEveryPointOnceWhateverTheResults) {
  ASSERT_THAT(registry.names(), ::testing::Contains("hill_climb"));
  const std::vector<Scorer> scorers{
      [](const Point&) { return std::nullopt; }, [](const Point&) { return 0.0; },
      [](const Point& point) { return point.choices.empty() ? 1 : 2.0 - point.choices[0]; }};
  for (const char* params :
       {"", "A = 1", "T = ['a', 'b']", "A = 'range(7)', B = [true, false], T = ['x', 'y', 'z']"}) {
    const Space& space = kernel(params);
    const Precedent precedent{{space.at(0), 1}};
    for (const std::string& name : registry.names()) {
      for (const auto& score : scorers) {
        const std::vector<Point> points =
            trace(name, {space, 1, typical_device(), {precedent}, true}, 1000, score);
        EXPECT_EQ(points.size(), space.size()) << name << " on " << params;
        EXPECT_EQ(std::set(points.begin(), points.end()).size(), space.size());
      }
    }
  }
}

TEST_F(Strategies, EachKeepsToTheRulesOfASampledSpace) {
  const Space& space = kernel("A = 'range(1000)', B = 'range(1000)', C = 'range(1000)', D = 'range(1000)'",
                              "grid = 1\nblock = 1\nconstraints = 'A % 4 == 0'");
  ASSERT_TRUE(space.families().front().sampled());
  for (const std::string& name : registry.names()) {
    const std::vector<Point> points = trace(name, {space}, 40, bowl);
    EXPECT_EQ(points.size(), 40) << name;
    for (const Point& point : points) EXPECT_EQ(point.choices[0] % 4, 0) << name;
  }
}

TEST_F(Strategies, ARuleThatFailsAtAnUnlistedPointOnlyRulesItOut) {
  const Space& space = kernel("A = 'range(1000)', B = 'range(1000)', C = 'range(1000)', D = 'range(1000)'",
                              "grid = 1\nblock = 1\nconstraints = '7 // (3996 - A - B - C - D) < 9'");
  const Precedent precedent{{{0, {999, 999, 999, 999}}, -3996}, {{0, {998, 999, 999, 999}}, -3995}};
  const auto score = [](const Point& point) {
    return -std::reduce(point.choices.begin(), point.choices.end(), 0.0);
  };
  for (const std::string& name : registry.names())
    EXPECT_EQ(trace(name, {space, 0, {}, {precedent}}, 40, score).size(), 40) << name;
}

TEST_F(Strategies, ModelGoesOnBeyondWhatItFitsAndOverLongListsOfValues) {
  const int reach = sample_size(150, 70);
  const Space& space = kernel(fmt::format("A = 'range(-{0}, {0})', B = [0.5, 'x']", reach));
  const auto score = [](const Point& point) {
    return point.choices[0] % 7 == 0 ? std::nullopt : std::optional<double>(point.choices[0] % 50);
  };
  const std::vector<Point> points = trace("model", {space}, 1000, score);
  EXPECT_EQ(std::set(points.begin(), points.end()).size(), 4 * reach);
}

TEST_F(Strategies, ASeedFixesTheTrace) {
  const Space& space = kernel("A = 'range(30)', B = 'range(30)'");
  for (const std::string& name : registry.names()) {
    EXPECT_EQ(trace(name, {space, 5}, 40, bowl), trace(name, {space, 5}, 40, bowl)) << name;
    if (name == "exhaustive") continue;
    EXPECT_NE(trace(name, {space, 5}, 40, bowl), trace(name, {space, 6}, 40, bowl)) << name;
  }
}

TEST_F(Strategies, ThoseThatLearnGetMuchNearerTheOptimumThanRandom) {
  const Space& space = kernel(kFiveOfEight);
  const std::size_t seeds = sample_size(12, 1);
  const double of_random = excess("random", {space}, 120, seeds);
  for (const char* name : {"auto", "genetic", "annealing", "hill_climb"})
    EXPECT_LT(excess(name, {space}, 120, seeds), of_random / 2) << name;
}

TEST_F(Strategies, ModelLearnsWhatFails) {
  const Space& space = kernel(kFiveOfEight);
  const auto score = [](const Point& point) {
    return point.choices[0] < 4 ? std::optional(bowl(point)) : std::nullopt;
  };
  const std::vector<Point> points = trace("model", {space}, 100, score);
  EXPECT_LT(std::count_if(points.begin() + 40, points.end(), std::not_fn(score)),
            20);  // At random, 30 would.
}

TEST_F(Strategies, ModelPutsOffWhatTheDeviceCannotLaunch) {
  const Space& space = kernel(kFiveOfEight, "grid = 1\nblock = '2048 if (A + B + C) % 2 else 32'");
  const auto score = [](const Point& point) {
    return (point.choices[0] + point.choices[1] + point.choices[2]) % 2 == 0 ? std::optional(bowl(point))
                                                                             : std::nullopt;
  };
  const auto failures = [&](const Briefing& briefing) {
    const std::vector<Point> points = trace("model", briefing, 60, score);
    return std::count_if(points.begin() + 20, points.end(), std::not_fn(score));
  };
  EXPECT_EQ(failures({space, 0, typical_device()}), 0);
  EXPECT_GT(failures({space}), 5);
}

// No parameter tells by itself whether the last wave is full.
TEST_F(Strategies, ModelLearnsFromWaves) {
  const Space& space = kernel("A = 'range(10, 50)', B = 'range(10, 50)'", "grid = 'A * B'\nblock = 1024");
  metrics = [](const Point& /*point*/) { return Metrics{{"registers", {.value = 64}}}; };
  const auto score = [sms = typical_device().sms](const Point& point) {
    const double waves = (point.choices[0] + 10.0) * (point.choices[1] + 10) / sms;
    return std::ceil(waves) / waves;
  };
  const auto loss = [&](Briefing briefing) {
    double sum = 0;
    for (briefing.seed = 0; briefing.seed < 8; ++briefing.seed) {
      const std::vector<Point> points = trace("model", briefing, 60, score);
      for (std::size_t i = 30; i < points.size(); ++i) sum += score(points[i]) - 1;
    }
    return sum;
  };
  EXPECT_LT(loss({space, 0, typical_device()}), 0.7 * loss({space}));
}

TEST_F(Strategies, GuidanceSteersToWhatEasesTheBottleneck) {
  const Space& space = kernel("A = 'range(8)', B = 'range(8)', C = 'range(8)', PAD = [0, 1]");
  metrics = [](const Point& point) {
    return Metrics{{"bank_conflicts", {.value = point.choices[3] == 0 ? 0.9 : 0.4}}};
  };
  const auto padded = [&](bool guided) {
    std::size_t count = 0;
    for (std::uint64_t seed = 0; seed < 8; ++seed) {
      const auto score = [](const Point& point) {
        return bowl({0, {point.choices.begin(), point.choices.end() - 1}});
      };
      for (const Point& point : trace("model", {space, seed, {}, {}, guided}, 40, score))
        count += point.choices[3];
    }
    return count;
  };
  EXPECT_GT(padded(true), padded(false) + 40);
}

TEST_F(Strategies, APrecedentGoesFirstAndSteersWhatFollows) {
  const Space& space = kernel(kFiveOfEight);
  Precedent precedent;
  for (const Point& point : trace("random", {space, 99}, 80, bowl))
    precedent.emplace_back(point, 3 * bowl(point));
  std::ranges::sort(precedent, {}, &Precedent::value_type::second);
  for (const char* name : {"model", "genetic", "annealing", "hill_climb"})
    EXPECT_EQ(trace(name, {space, 0, {}, {precedent}}, 1, bowl).front(), precedent.front().first) << name;
  const double warm = excess("model", {space, 0, {}, {precedent}}, 12);
  EXPECT_LT(warm, 12 * (bowl(precedent.front().first) - 10));
  EXPECT_LT(warm, excess("model", {space}, 12) / 2);
}

TEST_F(Strategies, APrecedentsValuesGoToTheNearestOnes) {
  const Space& space = kernel("TILE = [16, 64, 128], KIND = ['a', 'b'], NEW = 1");
  const auto trial = [](const std::string& family, int tile, const std::string& kind, double time) {
    Trial made{.candidate = make_candidate(family, Json{{"TILE", tile}, {"KIND", kind}, {"GONE", 0}})};
    made.set_samples({time});
    return made;
  };
  Trial failed = trial("k", 16, "a", 1);
  failed.fail(Status::wrong, "");
  EXPECT_EQ(precedent_of({trial("k", 256, "b", 5), trial("", 48, "a", 3), trial("k", 16, "c", 1),
                          trial("other", 16, "a", 1), failed},
                         space, time_of),
            (Precedent{{{0, {1, 0, 0}}, 3}, {{0, {2, 1, 0}}, 5}}));
}

TEST_F(Strategies, TheWholeFrontIsPresentedAsLeading) {
  struct Listener : Strategy {
    std::map<Point, std::optional<double>>& scores;
    explicit Listener(decltype(scores) scores) : scores(scores) {}
    bool learns() const override { return true; }
    void observe(const Observation& result) override { scores[result.point] = result.score; }
    std::optional<Point> choose() override { return std::nullopt; }
  };
  const Space& space = kernel("A = 'range(4)'");
  const Config config(
      write("two.toml", "[search]\nminimize = ['time_us', 'registers']\n" + read("config.toml")), {});
  std::map<Point, std::optional<double>> scores;
  Proposer proposer(std::make_unique<Listener>(scores));
  Store store(path("run"), Store::Access::write);
  Ledger ledger("k", config.settings, store, proposer);
  const auto add = [&](std::size_t place, double time, double registers) {
    ledger.add(space.at(place),
               {.key = std::to_string(place), .metrics = {{"time_us", {time}}, {"registers", {registers}}}});
    ledger.promote_front();
    proposer.request(1, /*will_wait=*/false);
    proposer.collect(/*wait=*/true);
  };
  add(0, 10, 90);
  add(1, 20, 95);
  add(2, 30, 40);
  EXPECT_EQ(scores[space.at(1)], 20);
  EXPECT_EQ(scores[space.at(2)], 10);
  add(3, 25, 30);
  EXPECT_EQ(scores[space.at(2)], 30);
}

TEST_F(Strategies, AFamilyThatLosesElsewhereWaitsUntilTheSearchIsLong) {
  FamilyStandings standings;
  for (const char* problem : {"a", "b", "c"}) {
    EXPECT_FALSE(standings.is_outclassed("gemm", "naive"));
    standings.set("gemm", "naive", problem, 20);
    standings.set("gemm", "tiled", problem, *problem == 'b' ? 1.1 : 20);
  }
  const std::vector<Problem> gemm = problems(
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 512\nn = 512\nk = 512\nfamilies = ['naive', 'tiled']\n");
  const Space space(gemm.front());
  const auto is_outclassed = [&](std::size_t family) {
    return standings.is_outclassed("gemm", space.families()[family].description().name);
  };
  const std::vector<Point> points =
      trace("genetic", {.space = space, .is_outclassed = is_outclassed}, 70, [](const Point&) { return 1; });
  const auto first_naive = std::ranges::find(points, 0U, &Point::family);
  EXPECT_GE(first_naive - points.begin(), 48);
  EXPECT_NE(first_naive, points.end());
}

}  // namespace
}  // namespace tilesmith::test
