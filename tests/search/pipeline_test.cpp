#include <fmt/format.h>

#include "tests/support/npy_file.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

class Pipelines : public OnTestDevice {
 protected:
  Pipelines() { write("scale.cu", "template <int> __global__ void scale(float, const float*, float*) {}"); }

  /// V = 2 is the faster above 100 items.
  static std::string layer(const std::string& name, const std::string& x = "'n', 4",
                           const std::string& y = "'n', 4", const std::string& more = "dynamic = 'n'") {
    return fmt::format(R"toml(
[[kernel]]
name = "{}"
source = "scale.cu"
entry = "scale<{{V}}>"
problem = {{ n = [10, 1000] }}
params = {{ V = [1, 2] }}
grid = ["n"]
block = [1]
args = [
  {{ name = "time", type = "f32", value = "5 + abs(V - (2 if n > 100 else 1))" }},
  {{ name = "x", type = "f32", shape = [{}] }},
  {{ name = "y", type = "f32", shape = [{}], role = "out" }},
]
{}
)toml",
                       name, x, y, more);
  }

  static std::string chain(const std::string& keys) {
    return layer("a") + layer("b", "'n', 2, 2", "'n'") + "[pipeline]\nlayers = ['a', 'b']\n" + keys + "\n";
  }

  std::string error_of(const std::string& config) const {
    return input_error([&] { problems(config); });
  }
};

TEST_F(Pipelines, EachKindOfMemoryGetsItsBestScheduleAndItsLimit) {
  const Outcome tuned = tune("[search]\nstrategy = 'exhaustive'\n" +
                             chain("params = { CHUNK = [13, 100, 1000], THREADS = [0, 2] }"));
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  const Json pinned = tuned.problem(4), pageable = tuned.problem(5);
  EXPECT_EQ(pinned["name"], "pipeline/memory=pinned");
  EXPECT_EQ(pinned["best"]["family"], "double");
  EXPECT_EQ(pinned["best"]["params"], Json::parse(R"({"CHUNK": 100, "GRAPH": true, "THREADS": 0})"));
  EXPECT_EQ(pageable["best"]["params"]["THREADS"], 2);
  EXPECT_EQ(pinned["trials"]["wrong"], 12);

  EXPECT_NEAR(pinned["limit"]["copy_us"].get<double>(), 1000, 10);
  EXPECT_NEAR(pinned["limit"]["compute_us"].get<double>(), 500, 5);
  EXPECT_NEAR(pinned["best"]["metrics"]["limit_share"].get<double>(), 1000.0 / 1102, 0.01);
  EXPECT_EQ(pinned["baselines"][0]["name"], "serial pageable");
  EXPECT_NEAR(pinned["speedup"].get<double>(), 4511.0 / 1102, 0.05);
  EXPECT_THAT(read("run/report.html"), HasSubstr("pipeline/memory=pageable"));
}

TEST_F(Pipelines, TheSummaryHoldsEachFamilyAgainstTheLimit) {
  const Outcome tuned = tilesmith(
      {"tune", write("c.toml", chain("memory = 'pinned'\nparams = { CHUNK = 100 }")), "--out", path("run")});
  EXPECT_THAT(tuned.out,
              ::testing::ContainsRegex(
                  "serial pageable .* 22% of the limit\n *serial .* 64% of the limit\n *double .* 91% of"));
}

TEST_F(Pipelines, ChunksRunTheKernelsThatAnExportWould) {
  variables["TILESMITH_TEST_LOG"] = path("log");
  ASSERT_EQ(tune(chain("memory = 'pinned'\nparams = { CHUNK = 330 }")).code, 0);
  EXPECT_THAT(read("log"), ::testing::AllOf(HasSubstr("330 by scale<2>"), HasSubstr("10 by scale<1>"),
                                            Not(HasSubstr("330 by scale<1>"))));
}

TEST_F(Pipelines, BestTomlAndTheRecordingGiveTheSameWinners) {
  const std::string config =
      chain("name = 'p'\nshuffle = true\nparams = { CHUNK = [100, 500], THREADS = [0, 4] }");
  const Outcome tuned = tune(config);
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  const Outcome pinned = tilesmith({"tune", path("run/best.toml"), "--out", path("again"), "--json"});
  const Outcome replayed = tilesmith({"tune", write("c.toml", config), "--out", path("replayed"), "--json",
                                      "--replay", path("run/recording.t4.json")});
  for (const Outcome& other : {pinned, replayed}) {
    ASSERT_EQ(other.code, 0) << other.err << other.out;
    for (const std::size_t place : {4, 5}) {
      EXPECT_EQ(other.problem(place)["name"], tuned.problem(place)["name"]);
      EXPECT_EQ(other.problem(place)["best"]["params"], tuned.problem(place)["best"]["params"]);
    }
  }
  EXPECT_EQ(tuned.problem(4)["best"]["params"]["SHUFFLE"], "gpu");
  EXPECT_EQ(tuned.problem(5)["best"]["params"]["SHUFFLE"], "host");
  EXPECT_EQ(tilesmith({"export", path("again"), "--out", path("lib"), "--json"}).json()["pipelines"].size(),
            1);
}

TEST_F(Pipelines, ANewWinnerOfALayerOutdatesTheirTrials) {
  const std::string config = chain("memory = 'pinned'\nparams = { CHUNK = 500 }");
  EXPECT_THAT(tune(config, {"--only", "pipeline"}).problem()["error"].get<std::string>(),
              HasSubstr("its layer 'a' has no winner"));
  ASSERT_EQ(tune(config).code, 0);
  const std::string key = stored_trials("pipeline").at(0).key;
  ASSERT_EQ(tune(config, {"--only", "pipeline"}).code, 0);
  EXPECT_EQ(stored_trials("pipeline").size(), 4);
  EXPECT_EQ(stored_trials("pipeline").at(0).key, key);

  write("scale.cu", "template <int> __global__ void scale(float a, const float*, float* y) { *y = a; }");
  ASSERT_EQ(tune(config).code, 0);
  EXPECT_NE(stored_trials("pipeline").back().key, key);
}

TEST_F(Pipelines, AResultLapsesWhenItsLayerChanges) {
  const std::string pipeline = "[pipeline]\nlayers = ['a']\nmemory = 'pinned'\nparams = { CHUNK = 500 }";
  const std::string stricter =
      layer("a", "'n'", "'n'", "dynamic = 'n'\nvalid_when = 'n % 10 == 0'") + pipeline;
  const auto exported = [this] {
    return tilesmith({"export", path("run"), "--out", path("lib"), "--json"}).json();
  };
  ASSERT_EQ(tune(layer("a", "'n'", "'n'") + pipeline).code, 0);
  EXPECT_THAT(tilesmith({"bench", path("run"), "--only", "pipeline"}).err, HasSubstr("leaves pipelines out"));
  ASSERT_EQ(tune(stricter, {"--only", "a"}).code, 0);
  EXPECT_EQ(exported()["pipelines"].size(), 0);
  EXPECT_THAT(exported()["notes"].dump(), HasSubstr("pipeline has no winner yet"));
  EXPECT_THAT(read("run/best.toml"), Not(HasSubstr("compute_us")));
  ASSERT_EQ(tune(stricter).code, 0);
  EXPECT_EQ(exported()["pipelines"].size(), 1);
}

TEST_F(Pipelines, AGivenChunkServesLayersThatNoUsualOneDoes) {
  const std::string config = layer("a", "'n'", "'n'", "dynamic = 'n'\nvalid_when = 'n in [10, 96, 1000]'") +
                             "[pipeline]\nlayers = ['a']\nitems = 1100064\nmemory = 'pinned'\n";
  EXPECT_THAT(tune(config).err, HasSubstr("set `items` and `params.CHUNK`"));
  EXPECT_EQ(tune(config + "params = { CHUNK = 96 }").code, 0);
}

TEST_F(Pipelines, AShortSearchTriesEveryFamily) {
  ASSERT_EQ(tune(chain("memory = 'pinned'\nshuffle = true"), {"--max-trials", "6"}).code, 0);
  std::set<std::string> tried;
  for (const Trial& trial : stored_trials("pipeline"))
    tried.insert(trial.candidate.family + trial.candidate.find("SHUFFLE")->as_string());
  EXPECT_EQ(tried.size(), 6);
}

TEST_F(Pipelines, ObjectivesOverCountersAreForTheLayersAlone) {
  const Outcome tuned = tune("[search]\ntotal_budget = '30s'\nrequire = ['load_efficiency >= 0']\n" +
                             chain("params = { CHUNK = 500, THREADS = 0 }"));
  EXPECT_EQ(tuned.code, 0) << tuned.err << tuned.out;
}

TEST_F(Pipelines, MistakesAreNamed) {
  const std::string only_a = "[pipeline]\nlayers = ['a']\n";
  const std::vector<std::pair<std::string, std::string>> cases{
      {layer("a") + "[pipeline]\nlayers = ['aa']", "there is no layer 'aa'"},
      {layer("a") + "[pipeline]\nlayers = []", "name 1 to 256 layers"},
      {layer("a") + layer("b", "'n', 5") + "[pipeline]\nlayers = ['a', 'b']",
       "it reads f32[1, 5], but the layer before it writes f32[1, 4]"},
      {layer("a", "4, 'n'") + only_a, "'x' is not one item after another"},
      {layer("a", "'n + 1'") + only_a, "'x' is not one item after another"},
      {layer("a", "'n'", "1") + only_a, "'y' is not one item after another"},
      {layer("a", "1") + only_a, "0 of its inputs"},
      {chain("name = 'a/n=10'\nmemory = 'pinned'"), "'a/n=10'"},
      {chain("name = 'a'"), "already a layer named 'a'"},
      {layer("a") + "[[pipeline]]\nlayers = ['a']\nmemory = 'pinned'\n[[pipeline]]\nlayers = ['a', "
                    "'a']\nmemory = ['pageable']",
       "already a pipeline named 'pipeline'"},
      {chain("memory = 'managed'"), "pageable"},
      {chain("memory = []"), "the list is empty"},
      {chain("items = 0"), "items"},
      {chain("shufle = true"), "shuffle"},
      {chain("families = ['quadruple']"), "quadruple"},
      {chain("params = { CHUNK = 1001 }"), "from 1 to 1000, not 1001"},
      {chain("params = { CHUNK = [] }"), "no values"},
      {chain("params = { THREADS = 0.5 }"), "whole numbers"},
      {chain("params = { SHUFFLE = 'gpu' }"), "SHUFFLE"}};
  for (const auto& [config, message] : cases) EXPECT_THAT(error_of(config), HasSubstr(message));
}

TEST_F(Pipelines, AnyTableGivesProblemsOrAnInputError) {
  const std::vector<std::string> keys{"name",           "items",         "memory",       "shuffle",
                                      "families",       "params",        "params.CHUNK", "params.GRAPH",
                                      "params.THREADS", "params.SHUFFLE"},
      values{"0",    "1",        "-3",       "7.0",    "2147483647", "9223372036854775807",
             "true", "''",       "'pinned'", "'host'", "'double'",   "'range(1, 9)'",
             "[]",   "[1, 'x']", "[[2]]",    "{}"};
  check_seeded_property(150, [&] {
    std::string table;
    for (int line = *rc::gen::inRange(1, 4); line > 0; --line)
      table += *rc::gen::elementOf(keys) + " = " + *rc::gen::elementOf(values) + "\n";
    const std::string error = error_of(chain(table));
    if (error == "no error") {
      RC_ASSERT(problems(chain(table)).back().pipeline.has_value());
    } else {
      RC_ASSERT(error.find(".toml") != std::string::npos);
    }
  });
}

class GpuPipelines : public OnGpu {};

TEST_F(GpuPipelines, ALayersFilesStandInForRandomInputs) {
  write("x.npy", npy_file<int>("<i4", "(3,)", {1000, 1001, 1000}));
  write("table.npy", npy_file<float>("<f4", "(2,)", {7, 9}));
  write("look_up.cu", R"(__global__ void look_up(const int* x, const float* table, float* y) {
  const unsigned key = x[blockIdx.x] - 1000;
  if (key > 1 || table[0] != 7) __trap();
  y[blockIdx.x] = table[key];
})");
  const Outcome tuned = tune(R"toml(
[[kernel]]
name = "look_up"
source = "look_up.cu"
entry = "look_up"
problem = { n = 3 }
dynamic = "n"
grid = ["n"]
block = [1]
args = [
  { name = "x", type = "i32", shape = ["n"], file = "x.npy" },
  { name = "table", type = "f32", shape = [2], file = "table.npy" },
  { name = "y", type = "f32", shape = ["n"], role = "out" },
]

[pipeline]
layers = ["look_up"]
items = 21
memory = "pinned"
params = { CHUNK = 3 }
)toml");
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  EXPECT_EQ(tuned.problem(1)["trials"]["ok"], 6);
}

}  // namespace
}  // namespace tilesmith::test
