#include <fmt/format.h>

#include <csignal>
#include <set>
#include <sstream>

#include "tests/support/fault.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Loop : public OnTestDevice {
 protected:
  static int winner(const Outcome& outcome) { return outcome.problem().at("best").at("params").at("I"); }

  std::map<std::int64_t, Trial> by_value() const {
    std::map<std::int64_t, Trial> trials;
    for (const Trial& trial : stored_trials("k")) trials[trial.candidate.values[0].as_integer()] = trial;
    return trials;
  }
};

TEST_F(Loop, CrownsTheFastestAndRacesTheDefault) {
  const Outcome outcome = tune(scripted({.time = "100 + 50 * abs(I - 7)", .more = "default = { I = 5 }"}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(winner(outcome), 7);
  const Json problem = outcome.problem();
  EXPECT_EQ(problem["trials"]["ok"], 10);
  EXPECT_EQ(problem["baselines"][0]["name"], "default");
  EXPECT_EQ(problem["speedup"], 2);
  EXPECT_EQ(problem["best"]["metrics"]["occupancy"], 1);
  EXPECT_TRUE(problem["best"]["metrics"]["energy_j"].is_null());
  EXPECT_EQ(outcome.json()["replayed"], false);
}

TEST_F(Loop, EachFaultCostsOneTrialAndNeverWins) {
  // Candidate I has Fault I, and the one without a fault is the slowest.
  const Outcome outcome = tune(scripted({.values = "list(range(9))",
                                         .time = "100 - I",
                                         .fault = "I",
                                         .search = "strategy = 'exhaustive'\ntimeout = '1s'"}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(winner(outcome), 0);
  std::vector<std::string> statuses;
  for (const auto& [value, trial] : by_value()) statuses.push_back(name_of(trial.status));
  EXPECT_THAT(statuses, ElementsAre("ok", "wrong", "launch_failed", "crashed", "crashed", "timed_out",
                                    "wrong", "wrong", "crashed"));
  EXPECT_THAT(by_value()[7].message, HasSubstr("at n = 1,"));
}

TEST_F(Loop, FinalsGoOnWhenEveryFinalistFails) {
  const Outcome outcome = tune(
      scripted({.fault = fmt::format("{} if I < 7 else 0", static_cast<int>(Fault::wrong_when_repeated))}));
  EXPECT_EQ(winner(outcome), 7);
}

TEST_F(Loop, AKernelIsNotCheckedWhereItClaimsNothing) {
  const std::string fault = fault_at(0, Fault::wrong_at_size_one);
  EXPECT_EQ(winner(tune(scripted({.fault = fault}))), 1);
  EXPECT_EQ(winner(tune(scripted({.fault = fault, .more = "valid_when = ['n % 4 == 0']"}))), 0);
}

TEST_F(Loop, TheRaceOverrulesALuckySample) {
  EXPECT_EQ(winner(tune(scripted({.fault = fault_at(0, Fault::lucky)}))), 1);
}

TEST_F(Loop, EqualTimesAreATie) {
  const Outcome outcome = tune(scripted({.time = "100 if I < 2 else 200", .more = "default = { I = 1 }"}));
  const Json finalists = outcome.problem()["finalists"];
  EXPECT_EQ(finalists[1]["ties_with_best"], true);
  EXPECT_EQ(finalists[2]["ties_with_best"], false);
  EXPECT_THAT(tilesmith({"tune", path("config.toml"), "--out", path("run")}).out, HasSubstr(" tie "));
}

TEST_F(Loop, ClearLosersGetOneLap) {
  tune(scripted({.time = "100 if I < 6 else 1000"}));
  EXPECT_EQ(by_value()[5].samples_us.size(), 5);
  EXPECT_EQ(by_value()[9].samples_us.size(), 1);
}

TEST_F(Loop, WithoutAWinnerItSaysWhyAndFails) {
  const Outcome outcome =
      tilesmith({"tune", write("c.toml", scripted({.fault = "1 + I % 2"})), "--out", path("run")});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.out, HasSubstr("0 ok, 5 launch_failed, 5 wrong"));
  EXPECT_THAT(outcome.out, HasSubstr("wrong, for example k I="));
}

TEST_F(Loop, ARequireChangesTheWinnerAndHopelessCandidatesAreNotProfiled) {
  const Outcome outcome =
      tune(scripted({.values = "list(range(60))",
                     .time = "100 + 10 * I",
                     .efficiency = "0.5 if I < 3 else 0.9",
                     .search = "strategy = 'exhaustive'\nrequire = ['load_efficiency >= 0.8']"}));
  EXPECT_EQ(winner(outcome), 3);
  EXPECT_EQ(outcome.problem()["trials"]["rejected"], 3);
  EXPECT_EQ(by_value()[0].message, "fails `load_efficiency >= 0.8` with load_efficiency = 0.5");
  EXPECT_EQ(read("events"), "profile 8\nprofile 5\n");  // One batch of contenders, then the finalists.
}

TEST_F(Loop, DroppingARequireLetsItsRejectsBackIn) {
  const std::string efficiency = "0.5 if I < 3 else 0.9";
  EXPECT_EQ(winner(tune(scripted({.efficiency = efficiency, .search = "require = 'load_efficiency > 0.8'"}))),
            3);
  const Outcome again = tune(scripted({.efficiency = efficiency}));
  EXPECT_EQ(winner(again), 0);
  EXPECT_THAT(again.err, HasSubstr("(10 resumed)"));
}

TEST_F(Loop, AMetricThatDoesNotApplyPassesWithANote) {
  const Outcome outcome = tune(scripted({.efficiency = "-1", .search = "require = 'load_efficiency > 0.8'"}));
  EXPECT_EQ(winner(outcome), 0);
  EXPECT_TRUE(outcome.problem()["best"]["metrics"]["load_efficiency"].is_null());
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("does not apply"));
}

TEST_F(Loop, CountersWorkAsObjectivesAndSeveralGiveAFront) {
  const Outcome outcome = tune(scripted({.efficiency = "[0.5, 0.4, 0.7, 0.9, 0.8, 0, 0, 0, 0, 0][I]",
                                         .search = "maximize = 'occupancy'\nminimize = 'time_us'"}));
  EXPECT_EQ(winner(outcome), 3);
  std::vector<int> front;
  const Json problem = outcome.problem();
  for (const Json& member : problem["pareto_front"]) front.push_back(member["params"]["I"]);
  EXPECT_THAT(front, ElementsAre(3, 2, 0));
}

TEST_F(Loop, WithoutCountersTimingWorksButARequireIsAnError) {
  variables["TILESMITH_TEST_NO_COUNTERS"] = "1";
  const Outcome timed = tune(scripted({}));
  EXPECT_EQ(winner(timed), 0);
  EXPECT_EQ(timed.problem()["best"]["missing"]["occupancy"], "counters are denied");
  const Outcome refused = tune(scripted({.search = "require = 'occupancy > 0.5'"}));
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("needs occupancy, but counters are denied"));

  variables.erase("TILESMITH_TEST_NO_COUNTERS");
  EXPECT_EQ(tune(scripted({})).problem()["best"]["metrics"]["occupancy"], 1);
}

TEST_F(Loop, MaxTrialsCountsAcrossResumes) {
  const std::string config = scripted({.search = "strategy = 'random'"});
  EXPECT_EQ(tune(config, {"--max-trials", "4"}).problem()["trials"]["ok"], 4);
  EXPECT_EQ(tune(config, {"--max-trials", "4"}).problem()["trials"]["ok"], 4);
  const Outcome more = tune(config, {"--max-trials", "6"});
  EXPECT_EQ(more.problem()["trials"]["ok"], 6);
  EXPECT_THAT(more.err, HasSubstr("(4 resumed)"));
}

TEST_F(Loop, TheBudgetEndsTheSearchAndCountsAcrossResumes) {
  for (const char* key : {"budget", "total_budget"}) {
    fs::remove_all(path("run"));
    const std::string config =
        scripted({.values = "list(range(1000))", .pause = "20", .search = fmt::format("{} = '200ms'", key)});
    const int trials = tune(config).problem()["trials"]["ok"];
    EXPECT_GE(trials, 1);
    EXPECT_LE(trials, 11);
    EXPECT_EQ(tune(config).problem()["trials"]["ok"], trials);
  }
}

TEST_F(Loop, AShortSearchWaitsForItsFirstChoicesToCompile) {
  write("plain.cu", kScriptedSource);
  write("k.cu", "#define SLOW " + std::to_string(sample_size(200, 80)) + R"(
  __global__ void k(float x, float, float, float, float* y) {
#pragma unroll
    for (int i = 0; i < (I == 1 ? SLOW : 0); ++i) y[i] = x = sinf(x);
  })");
  // Ahead of the fast one come the default and one that fails.
  std::string config = scripted({.values = "list(range(1000))",
                                 .time = "100 if I == 1 else 10000",
                                 .fault = fault_at(0, Fault::refused),
                                 .search = "strategy = 'exhaustive'\nbudget = '1ms'",
                                 .more = "default = { I = 5 }\nreference.source = 'plain.cu'"});
  const std::string_view no_defines = "defines = []";
  config.erase(config.find(no_defines), no_defines.size());
  const Outcome outcome = tune(config, {"--jobs", "2", "--cache-dir", path("cache")});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(winner(outcome), 1);
}

TEST_F(Loop, ANewValueIsMeasuredAloneAndAnEditedHeaderRetunes) {
  write("k.cu", std::string("#include \"inc/a.h\"\n") + kScriptedSource);
  write("inc/a.h", "#include \"b.h\"\n");
  write("inc/b.h", "// one\n");
  tune(scripted({.values = "[1, 2]"}));
  EXPECT_THAT(tune(scripted({.values = "[0, 1, 2]"})).err, HasSubstr("3 trials (2 resumed)"));
  write("inc/b.h", "// two\n");
  EXPECT_THAT(tune(scripted({.values = "[0, 1, 2]"})).err, HasSubstr("k: 3 trials, done"));
}

TEST_F(Loop, ANewFirstValueChangesTheReferenceAndRetriesOnlyWhatWasWrong) {
  const auto config = [this](const std::string& values, const std::string& fault) {
    std::string text = scripted({.values = values, .fault = fault});
    return text.replace(text.find("block = [32]"), 12, "block = ['I']");
  };
  const std::string fault = fault_at(128, Fault::wrong);
  EXPECT_EQ(winner(tune(config("[64, 96, 128]", fault))), 64);
  EXPECT_THAT(tune(config("[64, 96, 128]", fault)).err, HasSubstr("3 trials (3 resumed)"));
  EXPECT_THAT(tune(config("[32, 64, 96, 128]", fault)).err, HasSubstr("4 trials (2 resumed)"));
}

TEST_F(Loop, WhenTheLeaderFailsTheFinalsThoseBehindItAreProfiled) {
  const Outcome outcome = tune(scripted({.values = "list(range(30))",
                                         .time = "1000 if I < 7 else 100 if I == 7 else 110 + I",
                                         .fault = fault_at(7, Fault::wrong_at_size_one),
                                         .search = "strategy = 'exhaustive'\nrequire = 'occupancy > 0.5'"}));
  EXPECT_EQ(winner(outcome), 8);
}

TEST_F(Loop, TheWholeFrontGoesThroughTheFinals) {
  const Outcome outcome = tune(scripted({.fault = fault_at(9, Fault::wrong_at_size_one),
                                         .efficiency = "I / 10",
                                         .search = "minimize = 'time_us'\nmaximize = 'occupancy'"}));
  EXPECT_EQ(outcome.problem()["pareto_front"].size(), 9);
  EXPECT_EQ(by_value()[9].status, Status::wrong);
}

TEST_F(Loop, AnEdgeAtWhichTheReferenceIsNotValidIsNamed) {
  const Outcome outcome = tune(scripted({.values = "[4, 1]", .more = "valid_when = ['n % I == 0']"}));
  EXPECT_EQ(winner(outcome), 1);
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("not checked at n = 67: `valid_when` rules"));
}

TEST_F(Loop, ARuleThatFailsAtAnEdgeRulesItOut) {
  const Script script{.fault = fault_at(0, Fault::wrong_at_size_one),
                      .more = "valid_when = '1000 % (n // 4) == 0'"};
  EXPECT_EQ(winner(tune(scripted(script))), 0);
}

TEST_F(Loop, ATimeoutAboveTheTunedSizeIsNoFault) {
  std::string config =
      scripted({.values = "[0]", .pause = "2000 if n > 1 else 0", .search = "timeout = '1s'"});
  const Outcome outcome = tune(config.replace(config.find("n = 100"), 7, "n = 1"));
  EXPECT_EQ(winner(outcome), 0);
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("not checked at n = 67: the worker took over"));
}

TEST_F(Loop, ATimeoutAboveTheTunedLengthIsNoFault) {
  std::string config =
      scripted({.values = "[0]", .pause = "2000 if tokens == 9 else 0", .search = "timeout = '1s'"});
  const std::string sizes = "n = 100 }\ndynamic = \"n\"";
  config.replace(config.find(sizes), sizes.size(),
                 "n = 100, tokens = 4 }\ndynamic = ['n', 'tokens']\nmax_length = 9");
  const Outcome outcome = tune(config);
  EXPECT_EQ(winner(outcome), 0);
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("not checked at n = 3 and tokens = 9"));
}

TEST_F(Loop, AReplayDoesNotReplaceMeasurements) {
  tune(scripted({}));
  const std::string recording = read("run/recording.t4.json");
  const Outcome outcome =
      tune(scripted({}), {"--replay", path("run/recording.t4.json"), "--max-trials", "2"});
  EXPECT_EQ(outcome.code, 2);
  EXPECT_EQ(read("run/recording.t4.json"), recording);
}

TEST_F(Loop, AMetricThatARecordingLacksRejects) {
  const std::string recording = write(
      "t4.json",
      R"({"results": [{"configuration": {"I": 1}, "invalidity": "correct", "times": {"runtimes": [1]}}]})");
  const std::string config = scripted({.search = "require = ['registers <= 64', 'occupancy > 0.5']"});
  for (int run = 0; run < 2; ++run)
    EXPECT_THAT(tune(config, {"--replay", recording}).problem()["failure_examples"].dump(),
                HasSubstr("is not in the recording"));
}

TEST_F(Loop, AnInterruptedRunLeavesNoOutdatedWinner) {
  tune(scripted({}));
  stop_tuning(scripted({.fault = fault_at(3, Fault::hangs), .search = "timeout = '5m'"}), SIGINT,
              [&] { return read("events").ends_with("hang\n"); });
  EXPECT_THAT(read("run/best.toml"), ::testing::AllOf(HasSubstr("[[kernel]]"), Not(HasSubstr("result"))));
  EXPECT_FALSE(fs::exists(path("run/benchmark.json")));
}

TEST_F(Loop, ALongerTimeoutRetriesWhatTimedOut) {
  const Script slow{.values = "[0, 1]", .pause = "900 if I == 0 else 0"};
  Script hasty = slow;
  hasty.search = "timeout = '0.4s'";
  EXPECT_EQ(winner(tune(scripted(hasty))), 1);
  EXPECT_EQ(winner(tune(scripted(slow))), 0);
}

TEST_F(Loop, ResumesAfterSigint) {
  expect_resume_after(SIGINT, scripted({.values = "list(range(40))", .pause = "40"}), "k", 40);
}

TEST_F(Loop, ResumesAfterSigkill) {
  expect_resume_after(SIGKILL, scripted({.values = "list(range(40))", .pause = "40"}), "k", 40);
}

TEST_F(Loop, AStuckWorkerEndsWithTheHostAndItsCandidateIsNotBlamed) {
  const std::string config =
      scripted({.fault = fault_at(3, Fault::hangs), .search = "strategy = 'exhaustive'\ntimeout = '5m'"});
  for (const int signal : {SIGINT, SIGKILL}) {
    fs::remove(path("events"));
    EXPECT_EQ(stop_tuning(config, signal, [&] { return read("events") == "hang\n"; }).code, 128 + signal);
    EXPECT_FALSE(by_value().contains(3));
  }
}

TEST_F(Loop, TheFastestVendorAlgorithmsAreFoundStageByStage) {
  const Outcome outcome =
      tune("[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 8\nn = 8\nk = 8\nfamilies = ['naive']\n",
           {"--max-trials", "1"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["baselines"][0]["label"], "algorithm 2");
  EXPECT_EQ(outcome.problem()["baselines"][0]["time_us"], 300);
  EXPECT_EQ(outcome.problem()["best"]["time_us"], 100);  // What trying algorithm 0 did is not in the race.
}

TEST_F(Loop, AVendorAlgorithmDoesNotLoseForBeingTimedLate) {
  variables["TILESMITH_TEST_SLOWING_ALGORITHM"] = "2";
  variables["TILESMITH_TEST_CLOSE_ALGORITHMS"] = "1";
  const Outcome outcome =
      tune("[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 8\nn = 8\nk = 8\nfamilies = ['naive']\n",
           {"--max-trials", "1"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["baselines"][0]["label"], "algorithm 2");
}

TEST_F(Loop, ABaselineThatSlowsLaunchesReachesNoLaterRace) {
  variables["TILESMITH_TEST_SLOWING_ALGORITHM"] = "2";
  const Outcome outcome =
      tune("[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = [8, 9, 10]\nn = 8\nk = 8\nfamilies = ['naive']\n",
           {"--max-trials", "1"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  for (std::size_t i = 0; i < 3; ++i) EXPECT_EQ(outcome.problem(i)["best"]["time_us"], 107);
}

TEST_F(Loop, CandidatesBeyondTheDeviceOrTheCompilerGetTheirStatus) {
  write("k.cu", "__global__ void k(float*) { static_assert(I != 1, \"no ones\"); }\n");
  const Outcome outcome = tune(
      "[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = 'k'\nparams = { I = [0, 1, 2, 3, 4, 5] }\nreference "
      "= {}\n"
      "grid = [1, '70000 if I == 2 else 1']\nblock = ['2048 if I == 3 else 32']\nshared_memory = '300000 if "
      "I == 4 else 8 // (5 - I)'\n"
      "args = [{ name = 'y', type = 'f32', shape = [1], role = 'out' }]\n");
  EXPECT_EQ(winner(outcome), 0);
  auto trials = by_value();
  EXPECT_EQ(trials[1].status, Status::compile_failed);
  EXPECT_THAT(trials[1].message, HasSubstr("k.cu(1): error"));
  EXPECT_THAT(trials[2].message, HasSubstr("grid.y is 70000"));
  EXPECT_THAT(trials[3].message, HasSubstr("block.x is 2048"));
  EXPECT_THAT(trials[4].message, HasSubstr("300000 bytes of shared memory"));
  EXPECT_THAT(trials[5].message, HasSubstr("by zero"));
  EXPECT_EQ(outcome.problem()["trials"]["pruned"], 4);
}

TEST_F(Loop, AProblemThatDoesNotFitIsRefusedBeforeAnyWork) {
  const Outcome outcome = tune("[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 100000\nn = 100000\nk = 8\n");
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(outcome.err, HasSubstr("config.toml:1: layer 'g': does not fit the GPU"));
  EXPECT_FALSE(fs::exists(path("run")));
}

TEST_F(Loop, TheRaceInterleavesItsRunnersInATurningOrder) {
  variables["TILESMITH_TEST_LAPS"] = path("laps");
  ASSERT_EQ(tune(scripted({.search = "finalists = 2", .more = "default = { I = 5 }"})).code, 0);
  std::istringstream laps(read("laps"));
  std::vector<int> firsts;
  for (int a = 0, b = 0, c = 0; laps >> a >> b >> c; firsts.push_back(a)) {
    EXPECT_THAT((std::set{a, b, c}), ElementsAre(0, 1, 2));
    EXPECT_TRUE(firsts.empty() || firsts.back() != a);
  }
  EXPECT_EQ(firsts.size(), 17);
}

TEST_F(Loop, AnotherCacheModeOrGpuMeasuresAgain) {
  variables["TILESMITH_TEST_SPANS"] = path("spans");
  variables["TILESMITH_LOCK_DIR"] = path("");
  const auto verified = [&](const std::string& gpu, const std::string& cache) {
    variables["TILESMITH_TEST_DEVICES"] = gpu;
    write("spans", "");
    const Outcome outcome =
        tune(scripted({.values = "list(range(50))", .search = "finalists = 1\ncache = '" + cache + "'"}));
    EXPECT_EQ(outcome.problem()["best"]["cache"], cache);
    return std::ranges::count(read("spans"), '+');
  };
  EXPECT_GE(verified("A", "cold"), 50);
  EXPECT_EQ(verified("A", "cold"), 0);
  EXPECT_GE(verified("B", "cold"), 50);
  EXPECT_GE(verified("B", "warm"), 50);
}

TEST_F(Loop, AnotherCompilerCompilesAndMeasuresAgain) {
  variables["TILESMITH_TEST_SPANS"] = path("spans");
  const auto cached_and_verified = [&] {
    write("spans", "");
    const Outcome outcome = tune(scripted({}), {"--cache-dir", path("cache")});
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    return std::pair{std::ranges::count_if(
                         fs::recursive_directory_iterator(path("cache")),
                         [](const auto& entry) { return entry.path().filename().string().size() >= 32; }),
                     std::ranges::count(read("spans"), '+')};
  };
  const auto [cached, verified] = cached_and_verified();
  ASSERT_GT(cached, 0);
  ASSERT_GE(verified, 10);
  EXPECT_THAT(cached_and_verified(), ::testing::Pair(cached, 0));
  variables["LD_PRELOAD"] = build_dir() / "tests/libother_compiler.so";
  EXPECT_THAT(cached_and_verified(), ::testing::Pair(2 * cached, verified));
}

TEST_F(Loop, EveryStrategyFindsAWinnerOnATinyBudget) {
  const Json strategies = tilesmith({"plugins", "--json"}).json()["strategies"];
  ASSERT_GE(strategies.size(), 6);
  for (const std::string strategy : strategies) {
    for (const auto& [flag, limit] : {std::pair{"--max-trials", "1"}, {"--budget", "1ms"}}) {
      fs::remove_all(path("run"));
      const Outcome outcome = tune(scripted({}), {"--strategy", strategy, flag, limit});
      EXPECT_EQ(outcome.code, 0) << strategy << " " << flag << outcome.err;
    }
  }
}

TEST_F(Loop, AWinnerWhoseBitsVaryIsMarkedEverywhere) {
  const Outcome outcome =
      tune(scripted({.search = "deterministic = false", .more = "deterministic = false"}));
  EXPECT_THAT(outcome.problem()["notes"].dump(), HasSubstr("bits can vary"));
  const std::string best = read("run/best.toml");
  EXPECT_THAT(best.substr(best.find("time_us")), HasSubstr("deterministic = false"));
  EXPECT_EQ(
      tilesmith({"export", path("run"), "--out", path("lib"), "--json"}).json()["layers"][0]["deterministic"],
      false);
  EXPECT_THAT(read("lib/include/lib.h"), HasSubstr("bits can vary"));
}

}  // namespace
}  // namespace tilesmith::test
