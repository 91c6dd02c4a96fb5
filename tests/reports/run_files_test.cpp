#include "core/config/toml.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using RunFiles = OnTestDevice;

constexpr const char* kTwoBatches =
    "[search]\nmax_trials = 2\n[[layer]]\nname = 'a \"b\" \\c'\nplugin = 'gemm'\nm = [8, 16]\nn = 8\nk = "
    "8\nfamilies = 'naive'\n";

TEST_F(RunFiles, BestTomlIsAConfigPinnedToTheWinners) {
  const Outcome first = tune(scripted({.time = "200 - I", .more = "default = { I = 0 }"}));
  const Json kernel = parse_toml(read("run/best.toml"), "best.toml").root["kernel"][0];
  EXPECT_EQ(kernel["params"]["I"], Json::array({9}));
  EXPECT_EQ(kernel["result"]["time_us"], 191);
  EXPECT_EQ(kernel["result"]["device"], "Test device");

  const Outcome again =
      tilesmith({"tune", path("run/best.toml"), "--out", path("elsewhere/deeper"), "--json"});
  ASSERT_EQ(again.code, 0) << again.err;
  EXPECT_EQ(again.problem()["trials"]["ok"], 1);
  EXPECT_EQ(again.problem()["speedup"], first.problem()["speedup"]);
  EXPECT_EQ(tilesmith({"check", path("elsewhere/deeper/best.toml")}).code, 0);
}

TEST_F(RunFiles, PinningKeepsAWholeFloatAndTheReference) {
  tune(scripted({.values = "[0.5, 2.0]", .time = "10 / I"}));
  const Problem pinned =
      Config(path("run/best.toml"), {"exhaustive"}).problems(Catalog({}), typical_device()).front();
  EXPECT_EQ(pinned.families[0].params[0].values[0].repr(), "2.0");
  EXPECT_EQ(pinned.families[0].reference_params.at(0).repr(), "0.5");
}

TEST_F(RunFiles, TuningOneProblemKeepsTheOthersResults) {
  const std::string name = R"(a "b" \c)";
  ASSERT_EQ(tune(kTwoBatches, {"--only", name + "/m=16"}).json()["problems"].size(), 1);
  Json layers = parse_toml(read("run/best.toml"), "best.toml").root["layer"];
  EXPECT_FALSE(layers[0].contains("result"));
  EXPECT_EQ(layers[1]["m"], 16);

  tune(kTwoBatches, {"--only", name + "/m=8"});
  layers = parse_toml(read("run/best.toml"), "best.toml").root["layer"];
  EXPECT_TRUE(layers[0].contains("result") && layers[1].contains("result"));
  const Outcome check = tilesmith({"check", path("run/best.toml"), "--json"});
  EXPECT_EQ(check.problem(1)["name"], name + "/m=16");
  EXPECT_EQ(check.problem(1)["candidates"], 1);
  EXPECT_EQ(Json::parse(read("run/benchmark.json"))["benchmarks"][0]["name"],
            name + "/m=8/tilesmith/iterations:1/manual_time");
}

TEST_F(RunFiles, BenchmarkJsonHasTheRaceTheMetricsAndEveryRejection) {
  tune(scripted({.fault = "1 if I == 0 else 0", .efficiency = "0.75", .more = "default = { I = 5 }"}));
  const Json report = Json::parse(read("run/benchmark.json"));
  EXPECT_EQ(report["context"]["wrong: k: k I=0"], "planted");
  std::map<std::string, Json> runs;
  for (const Json& run : report["benchmarks"]) runs[run["name"]] = run;
  const Json winner = runs.at("k/tilesmith/iterations:1/manual_time_median");
  EXPECT_NEAR(winner["real_time"], 101, 1e-6);
  EXPECT_EQ(winner["repetitions"], 15);
  EXPECT_EQ(winner["load_efficiency"], 0.75);
  EXPECT_NEAR(runs.at("k/default/iterations:1/manual_time_median")["real_time"], 105, 1e-6);
}

TEST_F(RunFiles, BenchNeedsOnlyTheStoreAndPairsWithTheReport) {
  tune(scripted({.more = "default = { I = 5 }"}));
  fs::remove(path("k.cu"));
  const Outcome bench =
      tilesmith({"bench", path("run"), "--benchmark_out=" + path("again.json"), "--benchmark_repetitions=9"});
  ASSERT_EQ(bench.code, 0) << bench.err;
  EXPECT_EQ(Json::parse(read("again.json"))["benchmarks"][0]["name"],
            Json::parse(read("run/benchmark.json"))["benchmarks"][0]["name"]);
  EXPECT_EQ(tilesmith({"bench", path("run"), "--json", "--benchmark_filter=default"})
                .json()["benchmarks"][0]["label"],
            "default I=5");
  EXPECT_EQ(tilesmith({"bench", path("run"), "--benchmark_nonsense"}).code, 2);

  const std::string script = "/usr/share/benchmark/compare.py";
  if (!fs::exists(script) || finish(start_program({"/usr/bin/python3", script, "--help"})).code != 0)
    GTEST_SKIP() << "needs Google Benchmark's compare.py, and SciPy";
  const Outcome compared = finish(start_program({"/usr/bin/python3", script, "--no-color", "benchmarks",
                                                 path("run/benchmark.json"), path("again.json")}));
  EXPECT_EQ(compared.code, 0) << compared.err;
  EXPECT_THAT(compared.out, HasSubstr("k/tilesmith/iterations:1/manual_time_pvalue"));
}

}  // namespace
}  // namespace tilesmith::test
