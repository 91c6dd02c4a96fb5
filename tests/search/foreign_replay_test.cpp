#include "search/replay/recording.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class ForeignReplay : public Sandbox {
 protected:
  Outcome replay(const std::string& params, const std::string& entries) const {
    write("cache.json", R"({"tune_params_keys": ["A", "B", "C"], "cache": {)" + entries);
    return tune("[[kernel]]\nname = 'k'\nspace_only = true\nparams = { " + params + " }",
                {"--replay", path("cache.json")});
  }

  static Trial only_trial(const std::string& text) {
    return parse_recording(text, "file").problems.at(0).trials.at(0);
  }

  static constexpr const char* kEntries =
      R"("a": {"A": "4", "B": 1, "C": 7, "time": 2}, "b": {"A": "0.500000", "B": "False", "C": 7, "time": 1},)";
};

TEST_F(ForeignReplay, SpellingsAndParametersWithOneValueMayDiffer) {
  const Outcome outcome = replay("A = [0.5, 4], B = [true, false], D = 'half'", kEntries);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2);
  EXPECT_EQ(outcome.problem()["best"]["params"].dump(), R"({"A":0.5,"B":false,"D":"half"})");
}

TEST_F(ForeignReplay, AParameterThatVariesOnOneSideOnlyIsNamed) {
  EXPECT_THAT(replay("A = [0.5, 4]", kEntries).err, HasSubstr("also varies the parameter 'B'"));
  EXPECT_THAT(replay("A = [0.5, 4], B = [0, 1], D = [1, 2]", kEntries).err,
              HasSubstr("lacks the parameter 'D'"));
  EXPECT_THAT(replay("A = [0.5, 4], B = [0, 1], C = 8", kEntries).err, HasSubstr("none of its candidates"));
}

TEST_F(ForeignReplay, ACacheThatWasClosedByHandIsRead) {
  EXPECT_EQ(replay("A = [0.5, 4], B = [0, 1]", std::string(kEntries) + "\n}}").problem()["trials"]["ok"], 2);
}

TEST_F(ForeignReplay, AHugeOrMissingTimeIsAFailure) {
  for (const std::string time : {"1e20", "NaN"})
    EXPECT_EQ(only_trial(R"({"tune_params_keys": [], "cache": {"": {"time": )" + time + "}}}").status,
              Status::launch_failed);
}

TEST_F(ForeignReplay, T4KeepsItsOwnTimeItsUnitsAndTheCompileTimesOfFailures) {
  EXPECT_THAT(
      only_trial(
          R"({"results": [{"configuration": {}, "invalidity": "correct", "times": {"runtimes": [1, 2, 9]},
      "measurements": [{"name": "time", "value": 4, "unit": "s"}, {"name": "rate", "value": NaN}]}]})")
          .samples_us,
      ElementsAre(4e6));
  EXPECT_EQ(
      only_trial(
          R"({"results": [{"configuration": {}, "invalidity": "compile", "times": {"compilation": 500}}]})")
          .compile_s,
      0.5);
  EXPECT_EQ(
      only_trial(
          R"({"Metadata": {"TimeUnit": "Seconds"}, "Results": [{"Configuration": [], "Status": "ComputationFailed",
      "ComputationResults": [{"CompilationOverhead": 3}]}]})")
          .compile_s,
      3);
}

}  // namespace
}  // namespace tilesmith::test
