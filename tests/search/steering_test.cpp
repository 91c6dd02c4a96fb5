// Warm starts, guidance, budgets and strategy plugins, through the program.
#include <fmt/format.h>

#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Steering : public OnTestDevice {
 protected:
  /// The best is I = 377, at any size.
  std::string needle(const std::string& sizes, const std::string& search,
                     const std::string& pause = "0") const {
    std::string config = scripted(
        {.values = "list(range(500))", .time = "n * (1 + abs(I - 377))", .pause = pause, .search = search});
    return config.replace(config.find("n = 100"), 7, "n = " + sizes);
  }

  std::int64_t first_tried(const std::string& problem) const {
    return stored_trials(problem).at(0).candidate.values[0].as_integer();
  }

  std::string example_folder() const { return (build_dir() / "examples/strategy").string(); }
};

TEST_F(Steering, AnotherSizeStartsFromTheWinnerOfTheFirst) {
  const Outcome warm = tune(needle("[100, 200]", "max_trials = 20"));
  ASSERT_EQ(warm.code, 0) << warm.err;
  EXPECT_EQ(first_tried("k/n=200"), warm.problem()["best"]["params"]["I"]);

  fs::remove_all(path("run"));
  tune(needle("[100, 200]", "max_trials = 20\nwarm_start = false"), {"-j", "1"});
  EXPECT_NE(first_tried("k/n=200"), warm.problem()["best"]["params"]["I"]);
}

TEST_F(Steering, AnEarlierRunOrItsRecordingStartsARunWarm) {
  const Json winner = tune(needle("100", "max_trials = 20")).problem()["best"]["params"]["I"];
  fs::rename(path("run"), path("earlier"));
  for (const char* source : {"earlier", "earlier/recording.t4.json"}) {
    const Outcome outcome = tune(needle("300", "max_trials = 1\nseed = 7"), {"--warm-start", path(source)});
    EXPECT_EQ(outcome.problem()["best"]["params"]["I"], winner) << source;
    fs::remove_all(path("run"));
  }
  EXPECT_NE(tune(needle("100000", "max_trials = 1\nseed = 7"), {"--warm-start", path("earlier")})
                .problem()["best"]["params"]["I"],
            winner);
  EXPECT_EQ(tune(needle("300", "seed = 7"), {"--warm-start", path("nowhere")}).code, 2);
}

TEST_F(Steering, AWarmStartFollowsTheObjective) {
  const Outcome outcome = tune(needle("[100, 120]", "max_trials = 10\nmaximize = 'time_us'"));
  EXPECT_EQ(first_tried("k/n=120"), outcome.problem()["best"]["params"]["I"]);
}

TEST_F(Steering, AfterAnEditTheOldWinnerIsMeasuredFirst) {
  const Json winner = tune(needle("100", "max_trials = 20")).problem()["best"]["params"]["I"];
  write("k.cu", std::string("// An edit\n") + kScriptedSource);
  const Outcome again = tune(needle("100", "max_trials = 1\nseed = 7"));
  EXPECT_EQ(again.problem()["trials"]["ok"], 1);
  EXPECT_EQ(again.problem()["best"]["params"]["I"], winner);
}

TEST_F(Steering, TheSlowerProblemGetsMoreOfTheTotalBudget) {
  const std::string config = needle("[10, 1000]", "strategy = 'exhaustive'\ntotal_budget = '2s'", "20");
  const Outcome outcome = tune(config);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const auto spent = [this](const std::string& problem) {
    double sum = 0;
    for (const Trial& trial : stored_trials(problem)) sum += trial.search_s;
    return sum;
  };
  EXPECT_GT(spent("k/n=1000"), spent("k/n=10"));
  EXPECT_EQ(tune(config).json()["problems"], outcome.json()["problems"]);
}

TEST_F(Steering, GuidanceProfilesTheLeadersAndTheWinnerHasItsBottleneck) {
  const Outcome outcome =
      tune(scripted({.values = "list(range(20))", .efficiency = "0.1", .search = "counter_guidance = true"}));
  EXPECT_EQ(read("events"), "profile 8\nprofile 5\n");
  EXPECT_EQ(outcome.problem()["best"]["bottleneck"], "poor load efficiency");

  variables["TILESMITH_TEST_NO_COUNTERS"] = "1";
  EXPECT_EQ(tune(scripted({.search = "counter_guidance = true"})).code, 2);
}

TEST_F(Steering, ASecondObjectiveIsReadForTheBestFirstAndForMoreWithMoreBudget) {
  Script script{.values = "list(range(30))", .time = "200 - I", .efficiency = "1 - I / 100"};
  tune(scripted(script));
  script.search = "minimize = 'time_us'\nmaximize = 'occupancy'";
  const std::string config = scripted(script);
  const Json hasty = tune(config, {"--budget", "1ms"}).problem();
  EXPECT_EQ(hasty["best"]["params"]["I"], 29);
  EXPECT_EQ(hasty["pareto_front"].size(), 5);  // The finalists of the first run had their counters read.
  EXPECT_THAT(hasty["notes"].dump(), HasSubstr("25 slower candidates were not measured"));
  EXPECT_EQ(tune(config, {"--budget", "5m"}).problem()["pareto_front"].size(), 30);
}

TEST_F(Steering, RecordGivesEveryTrialItsMetricsEvenLater) {
  tune(scripted({}));
  const double charged = stored_trials("k").front().search_s;
  EXPECT_THAT(tune(scripted({.search = "record = ['occupancy', 'registers']"})).err,
              HasSubstr("(10 resumed)"));
  for (const Trial& trial : stored_trials("k")) EXPECT_EQ(trial.metrics.at("occupancy").value, 1);
  EXPECT_EQ(stored_trials("k").front().search_s, charged);
  EXPECT_THAT(tune(scripted({.search = "record = 'ocupancy'"})).err, HasSubstr("did you mean 'occupancy'"));
}

TEST_F(Steering, AStrategyThatMisbehavesFailsWithItsName) {
  const auto error = [this](const char* fault) {
    variables["TEST_STRATEGY_FAULT"] = fault;
    const Outcome outcome = tune(
        scripted({}), {"--plugin-dir", (build_dir() / "tests/strategy").string(), "--strategy", "faulty"});
    EXPECT_EQ(outcome.code, 1) << fault;
    return outcome.problem()["error"].dump();
  };
  EXPECT_THAT(error("create"), HasSubstr("'faulty' could not start"));
  EXPECT_THAT(error("nothing"), HasSubstr("the strategy proposed no candidate"));
  EXPECT_THAT(error("range"), HasSubstr("'faulty' proposed a value that a parameter lacks"));

  variables["TEST_STRATEGY_FAULT"] = "repeats";
  const Outcome stuck =
      tune(scripted({}), {"--plugin-dir", (build_dir() / "tests/strategy").string(), "--strategy", "faulty"});
  EXPECT_EQ(stuck.problem()["trials"]["ok"], 1);
}

TEST_F(Steering, APluginStrategyIsListedTunesAndIsCompared) {
  EXPECT_THAT(tilesmith({"plugins", "--plugin-dir", example_folder()}).out, HasSubstr("hill_climb"));
  const std::string config = scripted({.search = "strategy = 'Hill-Climb'"});
  EXPECT_EQ(tune(config).code, 2);
  EXPECT_EQ(tune(config, {"--plugin-dir", example_folder()}).problem()["trials"]["ok"], 10);

  const Outcome compared =
      tilesmith({"compare-strategies", path("run/recording.t4.json"), "--plugin-dir", example_folder(),
                 "--strategy", "hill_climb", "--evals", "10", "--json"});
  EXPECT_EQ(compared.json()["results"][0]["fraction_of_optimum"], 1);
}

TEST_F(Steering, CurvesGoByTrialsAndByRecordedTime) {
  const std::string cache = write("=1+1.json", R"({"tune_params_keys": ["I"], "cache": {
    "1": {"I": 1, "time": 1000.0, "compile_time": 2000}, "2": {"I": 2, "time": 500.0, "compile_time": 500}}})");
  const auto compare = [&](const std::string& curves) {
    return tilesmith(
        {"compare-strategies", cache, "--strategy", "exhaustive", "--curves", path(curves), "--json"});
  };
  EXPECT_EQ(compare("curves.csv").json()["results"][0]["trials_to_2_percent"], 2);
  EXPECT_EQ(read("curves.csv"),
            "space,strategy,optimum_us,axis,after,mean,lower_quartile,median,upper_quartile,seeds\n"
            "'=1+1,exhaustive,500000,trials,1,0.5,0.5,0.5,0.5,20\n"
            "'=1+1,exhaustive,500000,trials,2,1,1,1,1,20\n"
            "'=1+1,exhaustive,500000,seconds,2,0,0,0,0,20\n"
            "'=1+1,exhaustive,500000,seconds,4,1,1,1,1,20\n");
  compare("curves.json");
  EXPECT_EQ(Json::parse(read("curves.json"))["curves"][3]["mean"], 1);
}

}  // namespace
}  // namespace tilesmith::test
