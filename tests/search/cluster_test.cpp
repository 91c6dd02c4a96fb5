#include <fmt/format.h>

#include <csignal>
#include <numeric>
#include <thread>

#include "search/cluster/team.hpp"
#include "tests/support/fault.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using Words = std::vector<std::string>;
using ::testing::Each;
using ::testing::Gt;

Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

std::vector<int> shares_of(const Outcome& outcome, const std::string& field) {
  const Json run = outcome.json();
  std::vector<int> values;
  for (const Json& share : run.at("shares")) values.push_back(share.at(field));
  return values;
}

int trials_measured(const Outcome& outcome) {
  const std::vector<int> counts = shares_of(outcome, "trials");
  return std::reduce(counts.begin(), counts.end());
}

/// The end of an mpirun command line: `ranks` copies of tilesmith, through `wrapper`.
Words ranks_of(int ranks, const Words& arguments, const Words& wrapper = {}) {
  return Words{"-n", std::to_string(ranks)} + wrapper + Words{build_dir() / "bin/tilesmith"} + arguments;
}

/// A fixture whose tests skip without MPI, and keep it on this machine.
template <class Base>
class WithMpi : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    if (this->IsSkipped()) return;
    if (!fs::exists(build_dir() / "lib/tilesmith/mpi.so")) GTEST_SKIP() << "this build has no MPI";
    if (mpirun({"--version"}).code != 0) GTEST_SKIP() << "needs mpirun";
    // For Open MPI: as root, on few cores, in a container, with no other host, and quick to end a failed job.
    this->variables.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                            {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                            {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                            {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
                            {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                            {"OMPI_MCA_pml", "ob1"},
                            {"OMPI_MCA_btl", "self,vader"},
                            {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                            {"OMPI_MCA_plm_rsh_agent", "false"},
                            {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
                            {"PMIX_MCA_gds", "hash"}});
  }

  pid_t start_mpirun(const Words& arguments) const {
    return this->start_program(Words{"mpirun"} + arguments);
  }
  Outcome mpirun(const Words& arguments) const { return this->finish(start_mpirun(arguments)); }
};

class Devices : public OnTestDevice {
 protected:
  Devices() {
    variables["TILESMITH_TEST_DEVICES"] = "A,A,A";
    variables["TILESMITH_TEST_SPANS"] = path("spans");
    variables["TILESMITH_LOCK_DIR"] = path("");
  }

  /// The most candidates that were on the devices at one time.
  int most_at_once() const {
    int now = 0, most = 0;
    for (const char c : read("spans")) most = std::max(most, now += c == '+' ? 1 : c == '-' ? -1 : 0);
    return most;
  }

  /// Each gets two turns, which end while candidates are being measured.
  std::string two_problems_cut_short() const {
    std::string text = scripted({.values = "list(range(1000))", .pause = "20", .search = "budget = '1s'"});
    return text.replace(text.find("n = 100"), 7, "n = [100, 200]");
  }

  std::string two_kernels() const {
    const std::string first = scripted({.pause = "10", .more = "default = { I = 5 }"});
    std::string second = first.substr(first.find("[[kernel]]"));
    return first + second.replace(second.find("\"k\""), 3, "'other'");
  }

  void expect_a_race_on_each_of_two(const Outcome& outcome) const {
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    EXPECT_THAT(read("spans"), ::testing::AllOf(HasSubstr("~0"), HasSubstr("~1")));
    Json first = outcome.problem(0), second = outcome.problem(1);
    second["best"]["family"] = "k";
    for (const char* key : {"best", "baselines", "notes"}) EXPECT_EQ(first[key], second[key]) << key;
    EXPECT_EQ(tilesmith({"export", path("run"), "--out", path("lib")}).code, 0);
  }

  void expect_shares_to_be_stored(const Outcome& outcome) const {
    ASSERT_EQ(outcome.code, 0) << outcome.err;
    int stored = 0;
    for (const char* problem : {"k/n=100", "k/n=200"}) {
      for (const Trial& trial : stored_trials(problem)) {
        EXPECT_EQ(trial.status, Status::ok) << trial.message;
        ++stored;
      }
    }
    EXPECT_EQ(trials_measured(outcome), stored);
  }

  /// Tunes while another run, which has far more to do, is measuring on the same device.
  Outcome tune_beside_another_run(const std::string& its_lock_dir) {
    const std::string own_lock_dir = std::exchange(variables["TILESMITH_LOCK_DIR"], its_lock_dir);
    const std::string endless =
        scripted({.values = "list(range(10000))", .pause = "20", .search = "budget = 60"});
    const pid_t other = start({"tune", write("other.toml", endless), "--out", path("other")});
    EXPECT_TRUE(eventually([&] { return most_at_once() > 0; }));
    variables["TILESMITH_LOCK_DIR"] = own_lock_dir;
    Outcome outcome = tune(scripted({.values = "[0, 1, 2]", .pause = "20"}));
    ::kill(other, SIGINT);
    EXPECT_EQ(finish(other).code, 130);
    return outcome;
  }
};

TEST_F(Devices, ShareTheCandidatesAndMeasureAtTheSameTime) {
  const Outcome outcome = tune(scripted({.values = "list(range(30))", .pause = "20"}), {"--devices", "0,2"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["best"]["params"]["I"], 0);
  EXPECT_THAT(shares_of(outcome, "device"), ElementsAre(0, 2));
  EXPECT_THAT(shares_of(outcome, "trials"), Each(Gt(0)));
  EXPECT_EQ(trials_measured(outcome), 30);
  EXPECT_EQ(most_at_once(), 2);
  const std::string spans = read("spans");
  EXPECT_EQ(std::ranges::count(spans, '2'), 2 * shares_of(outcome, "trials")[1]) << "finalists ran there";
}

TEST_F(Devices, FaultsAndCountersWorkAsOnOne) {
  const Outcome outcome =
      tune(scripted({.values = "list(range(40))",
                     .fault = "I if I < 5 else 0",
                     .efficiency = "0.5 if I < 7 else 0.9",
                     .search = "strategy = 'exhaustive'\nrequire = 'load_efficiency > 0.8'"}),
           {"--devices", "all"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(shares_of(outcome, "device"), ElementsAre(0, 1, 2));
  EXPECT_EQ(outcome.problem()["best"]["params"]["I"], 7);
  EXPECT_EQ(outcome.problem()["trials"]["crashed"], 2);
}

TEST_F(Devices, AReferenceThatDoesNotCompileFailsItsProblem) {
  write("k.cu", "not CUDA");
  const Outcome outcome = tune(scripted({}), {"--devices", "all"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the reference does not compile"));
}

TEST_F(Devices, UnlikeOrMisnamedOnesAreRefusedBeforeAnyWork) {
  variables["TILESMITH_TEST_DEVICES"] = "A,B";
  const std::map<std::string, std::string> complaints{
      {"all", "GPU 1 has 'B, "}, {"0,0", "named twice"}, {"0,2", "only 2 GPUs"}, {"0,1x", "not '1x'"}};
  for (const auto& [devices, complaint] : complaints) {
    const Outcome outcome = tune(scripted({}), {"--devices", devices});
    EXPECT_EQ(outcome.code, 2) << devices;
    EXPECT_THAT(outcome.err, HasSubstr(complaint));
  }
  EXPECT_FALSE(fs::exists(path("run")));
}

TEST_F(Devices, ProblemsTakeTurnsAndSharesCountWhatIsStored) {
  expect_shares_to_be_stored(tune(two_problems_cut_short(), {"--devices", "all"}));
}

TEST_F(Devices, ShareOutTheProblemsFinals) {
  expect_a_race_on_each_of_two(tune(two_kernels(), {"--devices", "0,1"}));
}

TEST_F(Devices, TwoRunsTakeTurnsOnOne) {
  EXPECT_EQ(tune_beside_another_run(path("")).code, 0);
  EXPECT_EQ(most_at_once(), 1);
  const std::string spans = read("spans");
  EXPECT_GT(spans.find('+', spans.find('~')), spans.rfind('~')) << "the race was interrupted";
}

TEST_F(Devices, TwoRunsThatDoNotShareTheLockOverlap) {
  fs::create_directory(path("elsewhere"));
  EXPECT_EQ(tune_beside_another_run(path("elsewhere")).code, 0);
  EXPECT_EQ(most_at_once(), 2);
}

TEST_F(Devices, WaitingForTheLockIsNoTimeout) {
  const pid_t run = start(tune_command(scripted(
      {.values = "list(range(40))", .pause = "10", .search = "strategy = 'exhaustive'\ntimeout = '1s'"})));
  ASSERT_TRUE(eventually([&] { return most_at_once() > 0; }));
  {
    DeviceLock lock(path(""), "test-0");
    const std::lock_guard held(lock);
    const std::string before = read("spans");
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    EXPECT_EQ(read("spans"), before);
  }
  EXPECT_EQ(finish(run).problem()["trials"]["ok"], 40);
}

TEST_F(Devices, AKilledHolderFreesTheLock) {
  const std::string hanging = scripted({.fault = std::to_string(static_cast<int>(Fault::hangs))});
  stop_tuning(hanging, SIGKILL, [&] { return !read("events").empty(); });
  EXPECT_EQ(tune(scripted({})).code, 0);
}

TEST_F(Devices, UnderALauncherABuildWithoutMpiSaysSo) {
  variables.insert({{"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_PROCID", "0"}});
  const Words program{write("bin/tilesmith", "")};
  fs::copy_file(build_dir() / "bin/tilesmith", program[0], fs::copy_options::overwrite_existing);
  const Outcome refused = finish(start_program(program + tune_command(scripted({}))));
  EXPECT_EQ(refused.code, 1);
  EXPECT_THAT(refused.err, HasSubstr("one of 2 ranks, but this tilesmith was built without MPI"));
  EXPECT_EQ(finish(start_program(program + tune_command(scripted({}), {"--no-mpi"}))).code, 0);
  EXPECT_EQ(finish(start_program(program + Words{"check", path("config.toml")})).code, 0);
}

class Ranks : public WithMpi<Devices> {
 protected:
  static constexpr int kRecorded = 200;

  /// Replays candidates of about 20 ms each, of which the last is the fastest.
  Words replay_command() const {
    Json results = Json::array();
    for (int i = 0; i < kRecorded; ++i) {
      results.push_back({{"configuration", {{"I", i}}},
                         {"times", {{"runtimes", {30 - 0.1 * i}}}},
                         {"invalidity", "correct"},
                         {"correctness", 1}});
    }
    write("recorded.json", json_text({{"metadata", {{"timeunit", "milliseconds"}}}, {"results", results}}));
    return tune_command(scripted({.values = fmt::format("list(range({}))", kRecorded)}),
                        {"--replay", path("recorded.json"), "--paced"});
  }

  /// Sends `signal` to the last of four ranks, part of the way through the replay.
  Outcome signal_one_rank(int signal) const {
    const Words noting_its_pid{"sh", "-c", R"(echo $$ > "$0"; exec "$@")", path("pid")};
    const pid_t launcher = start_mpirun(ranks_of(3, replay_command()) + Words{":"} +
                                        ranks_of(1, replay_command(), noting_its_pid));
    EXPECT_TRUE(eventually([&] { return stored_trials("k").size() >= 10; }));
    ::kill(std::stoi(read("pid")), signal);
    return finish(launcher);
  }
};

TEST_F(Ranks, FourMeasureEachReplayedCandidateOnce) {
  const Outcome outcome = mpirun(ranks_of(4, replay_command()));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(shares_of(outcome, "rank"), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(shares_of(outcome, "trials"), Each(Gt(0)));
  EXPECT_EQ(trials_measured(outcome), kRecorded);
  EXPECT_EQ(stored_trials("k").size(), kRecorded);
  EXPECT_EQ(outcome.problem()["best"]["params"]["I"], kRecorded - 1);
}

TEST_F(Ranks, ReturnToAProblemAndSharesCountWhatIsStored) {
  expect_shares_to_be_stored(mpirun(ranks_of(2, tune_command(two_problems_cut_short()))));
}

TEST_F(Ranks, ShareOutTheProblemsFinals) {
  expect_a_race_on_each_of_two(mpirun(ranks_of(2, tune_command(two_kernels()))));
}

TEST_F(Ranks, ARunResumesAfterOneIsKilled) {
  EXPECT_NE(signal_one_rank(SIGKILL).code, 0);
  const auto kept = static_cast<int>(stored_trials("k").size());
  ASSERT_GE(kept, 10);
  ASSERT_LT(kept, kRecorded);

  const Outcome resumed = mpirun(ranks_of(4, replay_command()));
  ASSERT_EQ(resumed.code, 0) << resumed.err;
  EXPECT_EQ(trials_measured(resumed), kRecorded - kept);
  EXPECT_EQ(resumed.problem()["trials"]["ok"], kRecorded);
}

TEST_F(Ranks, InterruptingOneStopsAllInGoodOrder) {
  const Outcome outcome = signal_one_rank(SIGINT);
  EXPECT_EQ(outcome.code, 130) << outcome.err;
  EXPECT_EQ(outcome.json()["interrupted"], true);
}

TEST_F(Ranks, TakeTheirNodesDevicesInTurnAndOnlyTheFirstWrites) {
  const Words command =
      tune_command(scripted({.values = "list(range(30))", .pause = "20"}), {"--devices", "2,1"});
  Words elsewhere = command;
  std::ranges::replace(elsewhere, path("run"), path("unused"));
  const Outcome outcome = mpirun(ranks_of(1, command) + Words{":"} + ranks_of(2, elsewhere));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(shares_of(outcome, "device"), ElementsAre(2, 1, 2));
  EXPECT_THAT(shares_of(outcome, "trials"), Each(Gt(0)));
  EXPECT_EQ(most_at_once(), 2) << "two of the three share a device";
  EXPECT_FALSE(fs::exists(path("unused")));

  const Outcome alone = tilesmith({"tune", path("config.toml"), "--out", path("run")});
  EXPECT_THAT(alone.err, HasSubstr("(30 resumed)"));
}

TEST_F(Ranks, TheErrorOfAnyIsTheJobsOneDocument) {
  const Words good = tune_command(scripted({}));
  const auto with_config = [&](const std::string& name, const std::string& text) {
    return Words{"tune", write(name, text), "--out", path("run"), "--json"};
  };
  const Words bad = with_config("bad.toml", "[serch]");
  struct Case {
    Words first, second, wrapper;
    int code;
    std::string complaint;
  };
  for (const auto& [first, second, wrapper, code, complaint] : std::vector<Case>{
           {good + Words{"--sede"}, good + Words{"--sede"}, {}, 2, "--sede"},
           {bad, good, {}, 2, "bad.toml:1"},
           {good, bad, {}, 2, "rank 1: "},
           {good, with_config("other.toml", scripted({.time = "1"})), {}, 2, "read other problems"},
           {good, good, {"env", "TILESMITH_TEST_DEVICES=B"}, 2, "cannot be compared"},
           {good, good, {"env", "TILESMITH_TEST_DEVICES="}, 1, "rank 1: no GPU"}}) {
    const Outcome outcome = mpirun(ranks_of(1, first) + Words{":"} + ranks_of(1, second, wrapper));
    EXPECT_EQ(outcome.code, code) << outcome.err;
    EXPECT_THAT(outcome.json().value("error", ""), HasSubstr(complaint));
  }
  EXPECT_FALSE(fs::exists(path("run")));
}

using GpuRanks = WithMpi<OnGpu>;

TEST_F(GpuRanks, TwoTuneOneKernel) {
  const Outcome outcome = mpirun(ranks_of(2, {"tune", source_path("examples/saxpy/saxpy.toml"), "--out",
                                              path("run"), "--strategy", "exhaustive", "--json"}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(shares_of(outcome, "trials"), ElementsAre(Gt(0), Gt(0)));
  EXPECT_EQ(outcome.problem()["trials"]["ok"], trials_measured(outcome)) << outcome.out;
  EXPECT_GT(outcome.problem()["best"]["time_us"], 0);
}

}  // namespace
}  // namespace tilesmith::test
