// What can befall a run from outside. None of it may cost a finished trial.
#include <fmt/format.h>
#include <sqlite3.h>

#include <csignal>
#include <random>
#include <thread>

#include "tests/support/fault.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Faults : public OnTestDevice {
 protected:
  static constexpr std::size_t kTrials = 3000;

  /// A replay of kTrials made-up trials into the folder "run".
  std::vector<std::string> replay() const {
    Json results = Json::array();
    for (std::size_t i = 0; i < kTrials; ++i)
      results.push_back({{"configuration", {{"I", i}}},
                         {"invalidity", "correct"},
                         {"times", {{"runtimes", {1 + (i * 7 + 3) % kTrials}}}}});
    return tune_command(scripted({.values = fmt::format("list(range({}))", kTrials)}),
                        {"--replay", write("t4.json", Json{{"results", results}}.dump())});
  }

  void expect_it_to_finish(const std::vector<std::string>& command) const {
    const Outcome finished = tilesmith(command);
    ASSERT_EQ(finished.code, 0) << finished.err;
    EXPECT_EQ(finished.problem()["trials"]["ok"], kTrials);
    EXPECT_EQ(finished.problem()["best"]["params"]["I"], 2571);
  }

  std::vector<std::string> stored_keys() const {
    std::vector<std::string> keys;
    for (const Trial& trial : stored_trials("k")) keys.push_back(trial.key);
    return keys;
  }
};

TEST_F(Faults, TwoHundredKillsLoseNoTrial) {
  const std::vector<std::string> command = replay();
  std::mt19937 random(1);
  std::vector<std::string> before;
  for (int kill = 0; kill < 200; ++kill) {
    const pid_t host = start(command);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % (20'000 + 1000 * kill)));
    ::kill(host, SIGKILL);
    finish(host);
    std::vector<std::string> now = stored_keys();
    ASSERT_TRUE(now.size() >= before.size() && std::equal(before.begin(), before.end(), now.begin()))
        << "at kill " << kill;
    before = std::move(now);
    if (kill % 50 != 49 || before.size() < kTrials) continue;
    expect_it_to_finish(command);
    fs::remove_all(path("run"));
    before.clear();
  }
  expect_it_to_finish(command);
}

TEST_F(Faults, AReaderRollsBackWhatAKilledWriterLeftHalfDone) {
  ASSERT_EQ(tune(scripted({})).code, 0);
  sqlite3* writer = nullptr;
  sqlite3_open(path("run/trials.db").c_str(), &writer);
  sqlite3_exec(writer, "BEGIN; DELETE FROM trials", nullptr, nullptr, nullptr);
  sqlite3_db_cacheflush(writer);
  fs::copy(path("run"), path("killed"));
  sqlite3_close(writer);
  ASSERT_TRUE(fs::exists(path("killed/trials.db-journal")));
  EXPECT_EQ(tilesmith({"report", path("killed"), "--json"}).json()["trials"], 10);

  write("empty/trials.db", "");
  EXPECT_THAT(tilesmith({"report", path("empty")}).err, HasSubstr("stopped before its first trial"));
}

TEST_F(Faults, AFullDiskSaysSoAndTheRunResumes) {
  const std::vector<std::string> command = replay();
  std::vector<std::string> first = command;  // Trials are stored in batches, and the very first may not fit.
  first.insert(first.end(), {"--max-trials", "20"});
  ASSERT_EQ(tilesmith(first).code, 0);
  std::vector<std::string> limited{"bash", "-c", "trap '' XFSZ; ulimit -f 300; exec \"$@\"", "-",
                                   (build_dir() / "bin/tilesmith").string()};
  limited.insert(limited.end(), command.begin(), command.end());
  const Outcome full = finish(start_program(limited));
  EXPECT_EQ(full.code, 1);
  EXPECT_THAT(full.err, HasSubstr("make room and run the same command"));
  EXPECT_GE(stored_keys().size(), 20);
  expect_it_to_finish(command);
}

TEST_F(Faults, ACutOrCorruptStoreIsReadOrRefusedByName) {
  ASSERT_EQ(tune(scripted({})).code, 0);
  const std::string whole = read("run/trials.db");
  std::mt19937 random(1);
  int refusals = 0;
  for (int round = 0; round < 40; ++round) {
    std::string damaged = round % 4 == 0 ? whole.substr(0, random() % whole.size()) : whole;
    for (int i = 0; round % 4 != 0 && i < 10 * round; ++i)
      damaged[random() % damaged.size()] = static_cast<char>(random());
    write("run/trials.db", damaged);
    const Outcome outcome = tilesmith({"report", path("run")});
    if (outcome.code == 0) continue;
    ++refusals;
    EXPECT_EQ(outcome.code, 2) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("trials.db"));
    EXPECT_EQ(read("run/trials.db"), damaged);
  }
  EXPECT_GT(refusals, 10);
}

TEST_F(Faults, TwoRunsShareAColdCache) {
  const std::string config = write("c.toml", scripted({.values = "list(range(30))"}));
  std::vector<pid_t> hosts;
  for (const char* out : {"a", "b"})
    hosts.push_back(start({"tune", config, "--out", path(out), "--cache-dir", path("cache"), "--json"}));
  for (const pid_t host : hosts) EXPECT_EQ(finish(host).code, 0);
  for (const char* out : {"a", "b"}) {
    const std::string table = tilesmith({"report", path(out), "--format", "csv"}).out;
    EXPECT_EQ(std::ranges::count(table, '\n'), 31);
    EXPECT_THAT(table, Not(HasSubstr("failed")));
  }
}

TEST_F(Faults, ACandidateThatDoesNotFitCostsOneTrial) {
  const Outcome outcome = tune(scripted({.fault = fault_at(0, Fault::takes_all_memory)}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 9);
  EXPECT_THAT(outcome.problem()["failure_examples"].dump(), HasSubstr("OUT_OF_MEMORY"));
}

TEST_F(Faults, MemoryThatACandidateKeepsCostsNoOtherTrial) {
  const Outcome outcome = tune(scripted({.fault = fault_at(8, Fault::keeps_memory)}));
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 10);
  EXPECT_EQ(outcome.problem()["best"]["params"]["I"], 0);
}

TEST_F(Faults, CandidatesThatDoNotFitTogetherKeepTheirTrialsAndTheBaseline) {
  const Outcome outcome =
      tune(scripted({.fault = std::to_string(static_cast<int>(Fault::takes_a_third_of_memory)),
                     .search = "record = 'occupancy'",
                     .more = "default = { I = 9 }"}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json problem = outcome.problem();
  EXPECT_EQ(problem["trials"]["ok"], 10);
  for (const Trial& trial : stored_trials("k")) EXPECT_EQ(value_of(trial.metrics, "occupancy"), 1);
  EXPECT_EQ(problem["best"]["params"]["I"], 0);
  EXPECT_EQ(problem["finalists"].size(), 2);
  EXPECT_EQ(problem["baselines"].size(), 1);
  EXPECT_THAT(problem["notes"].dump(), HasSubstr("3 of the finalists stayed out of the race"));
}

TEST_F(Faults, AHungryFinalistCostsNoOtherItsPlaceInTheRace) {
  const Outcome outcome =
      tune(scripted({.fault = fmt::format("[{}, {}, 0][min(I, 2)]", static_cast<int>(Fault::lucky),
                                          static_cast<int>(Fault::keeps_memory)),
                     .more = "default = { I = 9 }"}));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["best"]["params"]["I"], 1) << outcome.out;
}

TEST_F(Faults, ADriverOlderThanTheCompilerIsNamed) {
  variables["TILESMITH_TEST_OLD_DRIVER"] = "1";
  const Outcome outcome = tune(scripted({}));
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("the NVIDIA driver is for CUDA 11"));
}

}  // namespace
}  // namespace tilesmith::test
