// Many problems in one run, and what a run remembers for the next, through the program.
#include <fmt/format.h>

#include <csignal>
#include <thread>

#include "core/worker/device_lock.hpp"
#include "tests/support/fault.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class WholeModel : public OnTestDevice {
 protected:
  /// The kernels "k0", "k1" and so on, each at another size.
  std::string model(const std::vector<Script>& layers) const {
    std::string config;
    for (std::size_t i = 0; i < layers.size(); ++i) {
      std::string table = scripted(layers[i]);
      table.replace(table.find("name = \"k\""), 10, fmt::format("name = 'k{}'", i));
      table.replace(table.find("n = 100"), 7, fmt::format("n = {}", 100 + i));
      config += i == 0 ? table : table.substr(table.find("[[kernel]]"));
    }
    return config;
  }

  static int trials_of(const Outcome& outcome, std::size_t problem = 0) {
    return outcome.problem(problem)["trials"]["ok"];
  }
};

TEST_F(WholeModel, ProblemsTakeTurnsOnTheGpuWithoutRunningTheirReferencesAgain) {
  variables["TILESMITH_TEST_LOADS"] = path("loads");
  const Script script{.values = "list(range(30))", .pause = "5", .search = "strategy = 'exhaustive'"};
  const Outcome one = tune(model({script}));
  const auto loads_of_one = std::ranges::count(read("loads"), '\n');
  fs::remove_all(path("run"));
  write("loads", "");

  const Outcome three = tune(model({script, script, script}), {"-j", "4"});
  ASSERT_EQ(three.code, 0) << three.err;
  EXPECT_LE(std::ranges::count(read("loads"), '\n'), 3 * (loads_of_one + 2));  // The sizes checked differ.
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(three.problem(i)["name"], fmt::format("k{}", i));
    EXPECT_EQ(three.problem(i)["best"]["params"], one.problem()["best"]["params"]);
  }
}

TEST_F(WholeModel, OneProblemsFaultsCostTheOthersNothing) {
  const Script faulty{.values = "list(range(24))", .fault = "I % 5", .pause = "3"};
  const Script sound{.values = "list(range(24))", .pause = "3"};
  const Outcome outcome = tune(model({faulty, sound, {.fault = "1"}, sound}), {"-j", "6"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_EQ(trials_of(outcome, 0), 5);
  EXPECT_EQ(trials_of(outcome, 1), 24);
  EXPECT_EQ(outcome.problem(2)["error"], "no candidate passed");
  EXPECT_EQ(trials_of(outcome, 3), 24);
}

TEST_F(WholeModel, DamageFromAnotherProblemsKernelIsNotLaidOnARightOne) {
  const Script strays{.values = "list(range(20))", .fault = fault_at(15, Fault::strays_far), .pause = "5"};
  const Outcome outcome = tune(model({strays, {.values = "list(range(80))", .pause = "5"}}));
  EXPECT_EQ(trials_of(outcome, 1), 80);
}

TEST_F(WholeModel, AProblemDoesNotPayForItsNeighboursSlowKernels) {
  const Script quick{.values = "list(range(12))", .search = "strategy = 'exhaustive'\nbudget = '1s'"};
  const Outcome outcome =
      tune(model({quick, {.values = "list(range(12))", .pause = "300 if I > 4 and n == 101 else 0"}}));
  const auto charged_s = [this](const std::string& problem) {
    double seconds = 0;
    for (const Trial& trial : stored_trials(problem)) seconds += trial.search_s;
    return seconds;
  };
  EXPECT_EQ(trials_of(outcome, 0), 12);
  EXPECT_LE(trials_of(outcome, 1), 9);
  EXPECT_LT(2 * charged_s("k0"), charged_s("k1"));
}

TEST_F(WholeModel, ATotalBudgetFindsTheSlowestProblemEvenIfItComesLast) {
  std::vector<Script> layers(5, {.values = "list(range(900))",
                                 .time = "10",
                                 .pause = "10",
                                 .search = "total_budget = '2s'\nstrategy = 'random'\nfinalists = 1"});
  layers.back().time = "1000";
  const Outcome outcome = tune(model(layers), {"-j", "1"});
  EXPECT_GT(trials_of(outcome, 4), 3 * trials_of(outcome, 0));
}

TEST_F(WholeModel, AKillLosesNoFinishedTrialOfAnyProblem) {
  const Script script{.values = "list(range(30))", .pause = "20", .search = "strategy = 'exhaustive'"};
  const std::string config = model({script, script});
  std::size_t first = 0, second = 0;
  stop_tuning(config, SIGKILL, [&] {
    first = stored_trials("k0").size();
    second = stored_trials("k1").size();
    return first > 0 && second > 0;
  });
  EXPECT_LT(first, 30) << "they did not run side by side";
  const std::size_t kept = stored_trials("k1").size();
  EXPECT_GE(stored_trials("k0").size(), first);
  EXPECT_GE(kept, second);
  EXPECT_THAT(tune(config).err, HasSubstr(fmt::format("k1: 30 trials ({} resumed), done", kept)));
}

TEST_F(WholeModel, ASearchThatGainsNothingEndsAndTheLayerThatOccursMostGetsMost) {
  const Script once{.values = "list(range(5000))", .time = "100", .search = "strategy = 'random'"};
  Script often = once;
  often.more = "occurrences = 99";
  const std::string config = model({once, often});
  const Outcome outcome = tune(config);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(trials_of(outcome, 0), ::testing::AllOf(::testing::Ge(10), ::testing::Le(20)));
  EXPECT_THAT(trials_of(outcome, 1), ::testing::AllOf(::testing::Ge(99), ::testing::Le(155)));
  EXPECT_EQ(tune(config).json()["problems"], outcome.json()["problems"]);
  EXPECT_EQ(trials_of(tune(config, {"--max-trials", "200"})), 200);
}

TEST_F(WholeModel, WaitingForAnotherProcessIsNotCharged) {
  variables["TILESMITH_TEST_DEVICES"] = "A";
  variables["TILESMITH_LOCK_DIR"] = path("");
  const pid_t run = start(tune_command(scripted({.values = "list(range(40))", .pause = "20"})));
  ASSERT_TRUE(eventually([&] { return !stored_trials("k").empty(); }));
  {
    DeviceLock lock(path(""), "test-0");
    const std::lock_guard held(lock);
    std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  const Json summary = finish(run).json();
  double charged_s = 0;
  for (const Trial& trial : stored_trials("k")) charged_s += trial.search_s;
  const double waited_s = summary["time"]["gpu_s"]["waiting"];
  EXPECT_GT(waited_s, 1);
  EXPECT_LT(charged_s + waited_s, summary["seconds"].get<double>());
}

TEST_F(WholeModel, BaselinesAndCountersCanBeSkippedAndAddedLater) {
  const std::string config =
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 8\nn = 8\nk = 8\nfamilies = ['naive']\n";
  const Json bare = tune(config, {"--max-trials", "1", "--no-baselines", "--no-counters"}).problem();
  EXPECT_TRUE(bare["baselines"].empty());
  EXPECT_TRUE(bare["best"]["metrics"]["occupancy"].is_null());
  EXPECT_EQ(tune("[search]\nbaselines = false\ncounters = false\nmax_trials = 1\n" + config).problem(), bare);
  EXPECT_EQ(read("events"), "");

  const Json full = tune(config, {"--max-trials", "1"}).problem();
  EXPECT_EQ(full["baselines"].size(), 1);
  EXPECT_EQ(full["best"]["metrics"]["occupancy"], 1);
}

TEST_F(WholeModel, ANetworksLayerHasAShortRaceOfItsCloseCandidates) {
  write("step.cu", "__global__ void step(float time, const float* x, float* y) {}\n");
  const std::string layer = R"toml(
[[kernel]]
name = "step"
source = "step.cu"
entry = "step"
problem = { n = 1 }
dynamic = "n"
any_size = true
params = { I = [0, 1, 2, 3] }
defines = []
grid = [1]
block = [32]
reference = { params = { I = 0 } }
args = [
  { name = "time", type = "f32", value = "100 + 20 * I" },
  { name = "x", type = "f32", shape = ["n"] },
  { name = "y", type = "f32", shape = ["n"], role = "out" },
]
)toml";
  const auto finalists_of = [this](const std::string& config) {
    fs::remove_all(path("run"));
    const Outcome outcome = tune(config, {"--fresh"});
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    const ProblemResult result = Store(path("run"), Store::Access::read).current_results().front();
    return std::pair(result.finalists.size(), result.finalists.at(0).samples_us.size());
  };
  using ::testing::Pair;
  EXPECT_THAT(finalists_of(layer), Pair(4, 15));
  EXPECT_THAT(finalists_of(layer + "[[network]]\nname = 'net'\ninputs = ['x']\noutputs = ['y']\n"
                                   "steps = [{ layer = 'step', inputs = { x = 'x' }, output = 'y' }]\n"),
              Pair(2, 5));
}

TEST_F(WholeModel, ItShowsOneBarAndWhereTheTimeWent) {
  const Outcome outcome =
      tilesmith({"tune", write("c.toml", model({{.pause = "10"}, {}})), "--out", path("run")});
  EXPECT_THAT(outcome.err, HasSubstr("....] 0/2 done"));
  EXPECT_THAT(outcome.err, HasSubstr("[2/2] k"));
  EXPECT_THAT(outcome.out, ::testing::ContainsRegex("s went:.*compiling: .*the GPU: .*trials [0-9.]+ s"));
}

class Remembering : public WholeModel {
 protected:
  /// The best is I = 377.
  static Script needle() {
    return {.values = "list(range(500))", .time = "100 + abs(I - 377)", .search = "strategy = 'random'"};
  }

  Outcome tune_anew(const Script& script, const std::vector<std::string>& more = {}) const {
    fs::remove_all(path("run"));
    return tune(scripted(script), more);
  }

  std::vector<fs::path> entries() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(path("winners"))) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    return files;
  }

  void edit_entry(const std::function<void(Json&)>& edit) const {
    Json entry = Json::parse(*read_file(entries().at(0)));
    edit(entry);
    write_atomically(entries().at(0), entry.dump());
  }
};

TEST_F(Remembering, ANewRunVerifiesTheWinnerAndSearchesNoFurther) {
  const Json winner = tune_anew(needle()).problem()["best"]["params"];
  for (int run = 0; run < 2; ++run) {
    const Outcome again = tune_anew(needle());
    EXPECT_EQ(again.problem()["best"]["params"], winner);
    EXPECT_LE(trials_of(again), 2);
    EXPECT_THAT(again.problem()["notes"].dump(), HasSubstr("--fresh searches anew"));
  }
  EXPECT_LE(trials_of(tune(scripted(needle()))), 2) << "resuming it searched";
  EXPECT_GE(trials_of(tune_anew(needle(), {"--fresh"})), 100);
  EXPECT_EQ(trials_of(tune_anew(needle(), {"--max-trials", "30"})), 30);
  EXPECT_GE(trials_of(tune_anew(needle(), {"--winners-dir", path("others")})), 100);
  variables["TILESMITH_TEST_SMS"] = "7";
  EXPECT_GE(trials_of(tune_anew(needle())), 100);
}

TEST_F(Remembering, AWinnerThatIsWrongOrSlowHereIsNotTrusted) {
  Script script = needle();
  script.fault = fmt::format("{} if I == 3 else {} if I == 4 else 0", static_cast<int>(Fault::wrong),
                             static_cast<int>(Fault::wrong_at_size_one));
  script.time = "90 if I == 4 else " + script.time;
  tune_anew(script);
  for (const int planted : {3, 4, 5, 9999}) {
    edit_entry([&](Json& entry) { entry["candidates"] = {{{"family", "k"}, {"params", {{"I", planted}}}}}; });
    const Outcome outcome = tune_anew(script);
    EXPECT_GE(trials_of(outcome), 90) << planted;
    EXPECT_NE(outcome.problem()["best"]["params"]["I"], planted);
  }
}

TEST_F(Remembering, AShortSearchOrAnEditedKernelGivesOnlyAHint) {
  const Json winner = tune_anew(needle(), {"--max-trials", "20"}).problem()["best"]["params"]["I"];
  EXPECT_GE(trials_of(tune_anew(needle(), {"-j", "1"})), 100);
  EXPECT_EQ(stored_trials("k").front().candidate.params()["I"], winner);

  const Json better = tune(scripted(needle())).problem()["best"]["params"]["I"];
  tune_anew(needle(), {"--fresh", "--max-trials", "1"});
  write("k.cu", std::string("// An edit\n") + kScriptedSource);
  EXPECT_GE(trials_of(tune_anew(needle(), {"-j", "1"})), 100);
  EXPECT_EQ(stored_trials("k").front().candidate.params()["I"], better);
}

TEST_F(Remembering, TrialsThatCouldNotLaunchAreNoSearch) {
  Script script = needle();
  script.fault = fmt::format("{} if I % 4 else 0", static_cast<int>(Fault::refused));
  const Outcome outcome = tune_anew(script, {"--max-trials", "40"});
  EXPECT_LT(trials_of(outcome), 40);
  EXPECT_EQ(Json::parse(*read_file(entries().at(0)))["trials"], trials_of(outcome));
}

TEST_F(Remembering, TheFasterEntryStaysUnlessItIsDisproved) {
  const auto remembered_us = [this] {
    return Json::parse(*read_file(entries().at(0)))["time_us"].get<double>();
  };
  tune_anew(needle(), {"--max-trials", "5"});
  edit_entry([](Json& entry) { entry.update({{"time_us", 50}, {"trials", 2000}}); });
  tune_anew(needle(), {"--fresh", "--max-trials", "9"});
  EXPECT_EQ(remembered_us(), 50);
  const Outcome outcome = tune_anew(needle());
  EXPECT_EQ(remembered_us(), outcome.problem()["best"]["time_us"]);
  EXPECT_LE(trials_of(tune_anew(needle())), 2);
}

TEST_F(Remembering, ADamagedEntryOrFolderIsAMiss) {
  const Script script{.values = "list(range(200))", .time = "100", .search = "strategy = 'random'"};
  tune_anew(script);
  const std::string whole = *read_file(entries().at(0));
  for (const std::string& damaged :
       {whole.substr(0, whole.size() / 2), std::string("[1]"),
        std::string(R"({"time_us": 1, "trials": 500, "candidates": [7]})"), std::string(100'000, '[')}) {
    write_atomically(entries().at(0), damaged);
    const Outcome outcome = tune_anew(script);
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_GE(trials_of(outcome), 100);
  }
  variables["TILESMITH_WINNERS_DIR"] = write("a file", "kept");
  EXPECT_EQ(tune_anew(script).code, 0);
  EXPECT_EQ(read("a file"), "kept");
}

}  // namespace
}  // namespace tilesmith::test
