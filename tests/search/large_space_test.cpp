#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "search/space/space.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

constexpr const char* kSumOfAll = "A + B + C + D + E + F + G + H + I + J + K + L";

class LargeSpaces : public Sandbox {
 protected:
  /// The parameters A, B and so on, each with these values.
  FamilySpace space_of(const std::vector<std::string>& rules, int params = 12,
                       const std::string& values = "range(10)") {
    std::string config =
        fmt::format("[[kernel]]\nname = 'k'\nspace_only = true\nconstraints = {}\n", Json(rules).dump());
    for (int i = 0; i < params; ++i) config += fmt::format("params.{:c} = '{}'\n", 'A' + i, values);
    problems_ = problems(config);
    return FamilySpace(problems_.front().families.front());
  }

  static std::size_t distinct_values(const FamilySpace& space, std::size_t param) {
    std::set<std::uint32_t> seen;
    for (std::size_t place = 0; place < space.size(); ++place) seen.insert(space.at(place)[param]);
    return seen.size();
  }

  static double accounted(const FamilySpace& space) {
    double sum = space.count();
    for (const RuleEffect& effect : space.effects()) sum += effect.removed;
    return sum;
  }

 private:
  std::vector<Problem> problems_;
};

std::string random_formula(int depth) {
  if (depth == 0 || *rc::gen::inRange(0, 8) == 7)
    return *rc::gen::element<std::string>("A", "B", "C", "A", "B", "C", "2", "0", "-3", "0.1", "True");
  const std::string a = random_formula(depth - 1), b = random_formula(depth - 1);
  const auto form = *rc::gen::element<std::string>(
      "({} + {})", "({} - {})", "({} * {})", "({} / {})", "({} // {})", "({} % {})", "({} ** {})",
      "({} < {})", "({} >= {})", "({} == {})", "({} != {})", "(0 < {} <= {})", "({} and {})", "({} or {})",
      "(not {})", "(-{})", "abs({})", "min({}, {})", "max([{}, {}])", "sum([{}, {}])", "({} in [1, {}])",
      "(({}, {}) in [(1, 2), (0, -7.0), (5, 'a'), (1,), 2])", "(10 % ({} * {}))", "({} * {} * 2 == 10)");
  return fmt::format(fmt::runtime(form), a, b);
}

TEST_F(LargeSpaces, IndependentGroupsAreCountedExactly) {
  const FamilySpace space = space_of({"A < B", "J + K + L == 0"});
  EXPECT_TRUE(space.sampled());
  EXPECT_FALSE(space.estimated());
  EXPECT_EQ(space.count(), 45e7);
  EXPECT_EQ(accounted(space), 1e12);
  EXPECT_EQ(distinct_values(space, 0), 9);
  EXPECT_EQ(distinct_values(space, 2), 10);
}

TEST_F(LargeSpaces, OneTightRuleOverAllParametersIsListedInFull) {
  const FamilySpace space = space_of({fmt::format("{} >= 103", kSumOfAll)});
  EXPECT_FALSE(space.sampled());
  EXPECT_EQ(space.size(), 6188);  // 17 choose 5
}

TEST_F(LargeSpaces, ATightSpaceTooLargeToListIsSampledAllOver) {
  const FamilySpace space = space_of({fmt::format("{} <= 14", kSumOfAll)});
  constexpr double kCount = 9'657'700 - 12 * 1820;  // 26 choose 12, less those with a digit over 9
  EXPECT_TRUE(space.estimated());
  EXPECT_NEAR(space.count(), kCount, 0.1 * kCount);
  EXPECT_NEAR(accounted(space), 1e12, 1);
  double first = 0, last = 0;
  for (std::size_t place = 0; place < space.size(); ++place) {
    ASSERT_TRUE(space.contains(space.at(place)));
    first += space.at(place).front();
    last += space.at(place).back();
  }
  EXPECT_GT(space.size(), 5000);
  EXPECT_NEAR(first / last, 1, 0.15);
}

TEST_F(LargeSpaces, TightProductsAndTablesAreListedInFull) {
  for (const auto& [rule, count] : {std::pair{"4096 % (A * B * C * D) == 0", 1760},
                                    {"A * B * C * D == 2**30", 84},
                                    {"(A, B, C, D) in [(32, 4, 2, 2), (64, 8, 4, 4)]", 2}}) {
    const FamilySpace space = space_of({rule}, 4, "range(1, 1001)");
    EXPECT_FALSE(space.sampled()) << rule;
    EXPECT_EQ(space.size(), count) << rule;
  }
}

using PartlySeenSpaces = OnTestDevice;

TEST_F(PartlySeenSpaces, GiveALowerBoundAndSaySo) {
  // Over a million meet the rule, but the walk and the draws find only a few.
  std::string config =
      scripted({.values = "list(range(1000))",
                .more = "constraints = ['(((I * 1000 + J) * 1000 + K) * 1000 + L) % 700001 == 0']\n"});
  config.insert(config.find("I = "), "J = 'range(1000)', K = 'range(1000)', L = 'range(1000)', ");
  const Outcome tuned = tilesmith({"tune", write("config.toml", config), "--out", path("run")});
  for (const Outcome& outcome : {tilesmith({"check", path("config.toml")}), tuned}) {
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_THAT(outcome.out, ::testing::ContainsRegex("(k:|of) at least [1-9] candidate"));
    EXPECT_THAT(outcome.out, HasSubstr("only part of the space"));
    EXPECT_THAT(outcome.out, ::testing::Not(HasSubstr("about")));
  }
}

TEST_F(LargeSpaces, ARuleThatEmptiesTheSpaceGuardsUnrelatedOnes) {
  EXPECT_EQ(space_of({"A < 9", "B > 99", "4 % A == 0"}, 2).count(), 0);
}

TEST_F(LargeSpaces, AValueIsFoundAmongManyOfMixedKinds) {
  const FamilySpace space =
      space_of({}, 1, R"(["b", 2**60 + 1, 2**60, "a", 0.5] + list(range(5000, 0, -1)))");
  for (std::uint32_t place = 0; place < space.size(); ++place)
    ASSERT_EQ(space.locate(make_candidate(space.description(), space.values({place}))), Choices{place});
  EXPECT_FALSE(space.locate(make_candidate(space.description(), {Value("c")})));
  EXPECT_FALSE(space.locate(make_candidate(space.description(), {Value(0)})));
}

TEST_F(LargeSpaces, TheListIsWhatTryingEveryCombinationGives) {
  check_seeded_property(60, [&] {
    std::vector<std::string> rules(*rc::gen::inRange(0, 5));
    for (std::string& rule : rules) {
      const auto name = rc::gen::element('A', 'B', 'C', 'D', 'E', '1');
      rule = fmt::format("({} + 2 * {}) % 3 != {}", *name, *name, *rc::gen::element(0, 1, 2));
    }
    const FamilySpace space = space_of(rules, 5, "range(3)");
    const Description& family = space.description();
    std::size_t listed = 0;
    for (std::uint32_t i = 0; i < 243; ++i) {
      const Choices choices{i / 81, i / 27 % 3, i / 9 % 3, i / 3 % 3, i % 3};
      const bool meets = std::ranges::all_of(family.constraints, [&](const Rule& rule) {
        return rule.formula.holds(family.variables(space.values(choices)));
      });
      RC_ASSERT(space.contains(choices) == meets);
      if (meets) RC_ASSERT(space.at(listed++) == choices);
    }
    RC_ASSERT(space.size() == listed);
    RC_ASSERT(accounted(space) == 243);
  });
}

TEST(Bounds, HoldEveryValueOfAnExpression) {
  Scope scope;
  for (const char* name : {"A", "B", "C"}) scope.define_variable(name);
  check_seeded_property(3000, [&] {
    const Expression expression = Expression::parse(random_formula(3)).bind(scope);
    std::vector<Value> values;
    std::vector<Interval> intervals;
    for (int i = 0; i < 3; ++i) {
      const auto number = rc::gen::element(-7, -1, 0, 1, 2, 5);
      intervals.push_back(Interval::of(values.emplace_back(*number)).joined(Interval::of(*number)));
    }
    double value = 0;
    if (input_error([&] { value = expression.evaluate(values).as_number(); }) != "no error") return;
    RC_LOG() << expression.text();
    const Interval bounds = expression.bounds(intervals);
    RC_ASSERT(!bounds.is_known() || (bounds.low <= value && value <= bounds.high));
  });
}

}  // namespace
}  // namespace tilesmith::test
