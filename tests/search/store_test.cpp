#include "search/store/store.hpp"

#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using Stores = Sandbox;

TEST_F(Stores, ATrialComesBackWholeAndTextStaysText) {
  const std::string name = "'); DROP TABLE trials; --";
  Trial trial{.key = "key",
              .candidate = make_candidate("f\"", Json{{"Z", 1}, {"A", 2.0}, {"T", "it's"}, {"B", true}}),
              .status = Status::rejected,
              .message = "caf\xE9",
              .metrics = {{"occupancy", {.reason = "none", .applies = false}}},
              .search_s = 0.5};
  trial.set_samples({3, 1, 2});
  Store(path("run"), Store::Access::write).save_trial(name, trial);

  const std::vector<Trial> trials = stored_trials(name);
  ASSERT_EQ(trials.size(), 1);
  EXPECT_EQ(trials[0].candidate.text(), "f\" Z=1 A=2.0 T=it's B=true");
  EXPECT_EQ(trials[0].status, Status::rejected);
  EXPECT_EQ(trials[0].message, trial.message);
  EXPECT_EQ(trials[0].samples_us, trial.samples_us);
  EXPECT_EQ(Json(trials[0].metrics), Json(trial.metrics));
  EXPECT_EQ(trials[0].search_s, 0.5);
  EXPECT_FALSE(fs::exists(path("run/trials.db-wal")));
}

TEST_F(Stores, OneRunAtATimeWritesAFolder) {
  const Store first(path("run"), Store::Access::write);
  EXPECT_THAT([&] { Store(path("run"), Store::Access::write); },
              ::testing::ThrowsMessage<Error>(HasSubstr("another run")));
}

TEST_F(Stores, WhatItCannotReadIsRefusedUntouched) {
  const auto expect_refused = [this](const std::string& folder, const std::string& cause) {
    const std::string before = read(folder + "/trials.db");
    EXPECT_THAT(input_error([&] { Store(path(folder), Store::Access::write); }), HasSubstr(cause));
    EXPECT_EQ(read(folder + "/trials.db"), before);
  };
  { const Store made(path("newer"), Store::Access::write); }
  Database(path("newer/trials.db"), true).script("PRAGMA user_version = 2");
  expect_refused("newer", "its format is 2");

  write("foreign/trials.db", "");
  Database(path("foreign/trials.db"), true).script("CREATE TABLE recipes (name)");
  expect_refused("foreign", "not a tilesmith store");

  write("text/trials.db", std::string(500, 'x'));
  expect_refused("text", "not a database");
}

// tests/data/format-1 is a real run of examples/saxpy. It must open in every later version, so never remake
// it.
TEST_F(Stores, Format1StillOpens) {
  fs::copy(source_path("tests/data/format-1"), path("run"));
  const Store store(path("run"), Store::Access::write);
  const std::vector<ProblemResult> results = store.current_results();
  ASSERT_EQ(results.size(), 1);
  EXPECT_EQ(store.current_trials("saxpy").size(), 11);
  const Placing& winner = results[0].finalists.at(0);
  EXPECT_EQ(winner.samples_us.size(), 15);
  EXPECT_EQ(winner.metrics.at("load_efficiency").value, 1);
  EXPECT_EQ(results[0].baselines.at(0).label, "BLOCK=256 ITEMS=1");
  EXPECT_EQ(results[0].workload->buffers.at(1).role, Role::inout);
  EXPECT_TRUE(store.binary(winner.binary).kernels.contains(winner.plan->launches.at(0).entry));
  EXPECT_FALSE(store.binary(results[0].reference_binary).cubin.empty());

  const Outcome check =
      tilesmith({"check", source_path("tests/data/format-1/best.toml"), "--compile", "1", "--json"});
  ASSERT_EQ(check.code, 0) << check.err;
  EXPECT_EQ(check.problem()["families"][0]["compiles"][0]["params"], winner.candidate->params());
}

}  // namespace
}  // namespace tilesmith::test
