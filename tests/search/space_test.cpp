#include <fmt/format.h>

#include <cmath>

#include "search/strategies/strategy.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Spaces : public Sandbox {
 protected:
  const Problem& kernel(const std::string& params, const std::string& constraints = "") {
    write("k.cu", "");
    problems_ = problems(fmt::format(
        "[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = 'k'\ngrid = 1\nblock = 1\nreference = {{}}\nparams "
        "= {{ {} }}\n"
        "constraints = [{}]\nargs = [{{ name = 'y', type = 'f32', shape = [1], role = 'out' }}]\n",
        params, constraints));
    return problems_.front();
  }

  /// Gives each result `delay` proposals late, as the compile pool does.
  static std::vector<Point> trace(const std::string& name, const Space& space, std::uint64_t seed,
                                  std::size_t most,
                                  const std::function<std::optional<double>(const Point&)>& score,
                                  std::size_t delay = 3) {
    const auto strategy = make_strategy(name, space, seed);
    std::vector<Point> points;
    while (points.size() < most) {
      const auto point = strategy->propose();
      if (!point) break;
      points.push_back(*point);
      if (points.size() > delay)
        strategy->observe(points[points.size() - 1 - delay], score(points[points.size() - 1 - delay]));
    }
    return points;
  }

 private:
  std::vector<Problem> problems_;
};

TEST_F(Spaces, EveryCombinationIsListedOrChargedToOneRule) {
  const Space space(kernel("A = 'range(1, 21)', B = [1, 2, 3], T = ['half', 'float']",
                           R"('A % B == 0', "T == 'half' or A > 10")"));
  const FamilySpace& family = space.families().front();
  EXPECT_EQ(family.size(), 36 + 18);
  EXPECT_EQ(family.effects()[0].removed, 48);
  EXPECT_EQ(family.effects()[1].removed, 18);
  for (std::size_t i = 0; i < space.size(); ++i)
    EXPECT_EQ(space.locate(space.candidate(space.at(i))), space.at(i));
  EXPECT_FALSE(space.locate(make_candidate("k", Json{{"A", 3}, {"B", 2}, {"T", "half"}})));
  EXPECT_TRUE(space.locate(make_candidate("k", Json{{"T", "half"}, {"B", 2}, {"A", 4}})));
}

TEST_F(Spaces, AnEarlierRuleGuardsALaterOne) {
  EXPECT_EQ(Space(kernel("A = [0, 2], B = [1, 2]", "'A * B != 0', '4 % A == 0'")).size(), 2);
  EXPECT_THAT(input_error([&] { Space{kernel("A = [0, 2]", "'4 % A == 0'")}; }),
              HasSubstr("config.toml:9: constraints: in \"4 % A == 0\""));
}

TEST_F(Spaces, AnEmptySpaceNamesWhatEmptiedIt) {
  EXPECT_THAT(input_error([&] { Space{kernel("A = [1, 2]", "{ rule = 'A > 5', why = 'too small' }")}; }),
              HasSubstr("A > 5 removes 2 (too small)"));
}

TEST_F(Spaces, ASpaceTooLargeToListIsSampled) {
  const Space space(
      kernel("A = 'range(1000)', B = 'range(1000)', C = 'range(1000)', D = 'range(1000)'", "'A % 4 == 0'"));
  EXPECT_TRUE(space.families().front().sampled());
  EXPECT_NEAR(space.count(), 0.25e12, 0.01e12);
  EXPECT_TRUE(space.locate(make_candidate("k", Json{{"A", 996}, {"B", 5}, {"C", 6}, {"D", 7}})));
  for (const Point& point : trace("auto", space, 0, 50, [](const Point& p) { return p.choices[1]; }))
    EXPECT_EQ(point.choices[0] % 4, 0);
}

TEST_F(Spaces, EveryStrategyVisitsEachPointOnceWhateverTheResults) {
  const std::vector<std::function<std::optional<double>(const Point&)>> scorers{
      [](const Point&) { return std::nullopt; }, [](const Point&) { return 0.0; },
      [](const Point& point) { return point.choices.empty() ? 1 : 2.0 - point.choices[0]; }};
  for (const char* params :
       {"", "A = 1", "T = ['a', 'b']", "A = 'range(7)', B = [true, false], T = ['x', 'y', 'z']"}) {
    const Space space(kernel(params));
    for (const std::string& name : strategy_names()) {
      for (const auto& score : scorers) {
        const std::vector<Point> points = trace(name, space, 1, 1000, score);
        EXPECT_EQ(points.size(), space.size()) << name << " on " << params;
        EXPECT_EQ(std::set(points.begin(), points.end()).size(), space.size());
      }
    }
  }
}

TEST_F(Spaces, ModelGoesOnBeyondWhatItFitsAndOverLongListsOfValues) {
  const Space space(kernel("A = 'range(-100, 100)', B = [0.5, 'x']"));
  const auto score = [](const Point& point) {
    return point.choices[0] % 7 == 0 ? std::nullopt : std::optional<double>(point.choices[0] % 50);
  };
  const std::vector<Point> points = trace("model", space, 1, 1000, score);
  EXPECT_EQ(std::set(points.begin(), points.end()).size(), 400);
}

TEST_F(Spaces, ASeedFixesTheTrace) {
  const Space space(kernel("A = 'range(30)', B = 'range(30)'"));
  const auto score = [](const Point& point) { return 1.0 + point.choices[0]; };
  for (const char* name : {"auto", "model", "random"}) {
    EXPECT_EQ(trace(name, space, 5, 40, score), trace(name, space, 5, 40, score));
    EXPECT_NE(trace(name, space, 5, 40, score), trace(name, space, 6, 40, score));
  }
}

TEST_F(Spaces, AutoAndModelGetMuchNearerTheOptimumThanRandom) {
  const Space space(kernel("A = 'range(8)', B = 'range(8)', C = 'range(8)', D = 'range(8)', E = 'range(8)'"));
  const auto excess = [](const Point& point) {
    double sum = 0;
    for (std::size_t i = 0; i < point.choices.size(); ++i)
      sum += std::pow(static_cast<double>(point.choices[i]) - static_cast<double>(i + 1), 2);
    return sum;
  };
  std::map<std::string, double> total;
  for (const char* name : {"auto", "model", "random"}) {
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      double best = 1e9;
      for (const Point& point : trace(name, space, seed, 100, [&](const Point& p) { return 10 + excess(p); }))
        best = std::min(best, excess(point));
      total[name] += best;
    }
  }
  EXPECT_LT(total["auto"], total["random"] / 3);
  EXPECT_LT(total["model"], total["random"] / 3);
}

}  // namespace
}  // namespace tilesmith::test
