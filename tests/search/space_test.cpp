#include <fmt/format.h>

#include "search/space/space.hpp"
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
}

}  // namespace
}  // namespace tilesmith::test
