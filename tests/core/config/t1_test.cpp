#include "core/base/npy.hpp"
#include "search/space/space.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

constexpr const char* kT1 = R"json({
"ConfigurationSpace": {
  "TuningParameters": [
    {"Name": "B", "Type": "uint", "Values": "[32 * i for i in range(1, 5)]", "Default": 64},
    {"Name": "W", "Type": "int", "Values": "[3]", "Default": [9]}],
  "Conditions": [{"Parameters": [], "Expression": "B != 32 * W"}]},
"KernelSpecification": {
  "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "Stream": null,
  "LocalSize": {"X": "B"},
  "GlobalSize": {"X": "1000 / B", "Y": "2"},
  "Arguments": [
    {"Name": "time", "Type": "float", "MemoryType": "Scalar", "FillValue": "1000 / B"},
    {"Name": "y", "Type": "float", "MemoryType": "Vector", "AccessType": "WriteOnly", "Size": 4}]}})json";

class T1 : public OnTestDevice {
 protected:
  T1() { write("k.cu", "__global__ void k(float, float*) {}\n"); }

  Json& spec() { return file["KernelSpecification"]; }
  void add_argument(const char* json) { spec()["Arguments"].push_back(Json::parse(json)); }
  std::string saved() const { return write("t1.json", file.dump(1)); }

  const Description& family() {
    problems_ = problems(file.dump(1));
    return problems_.front().families.front();
  }
  /// That of the default.
  Plan plan() {
    const Description& made = family();
    EXPECT_EQ(made.space_only, std::nullopt);
    return made.kernel.plan(made.variables({64, 3}));
  }
  std::string refusal() { return family().space_only.value_or("none"); }

  Json file = Json::parse(kT1);

 private:
  std::vector<Problem> problems_;
};

TEST_F(T1, IsTunedAndItsWinnerIsAConfigAndAnExport) {
  ASSERT_EQ(finish(start_program({"gzip", saved()})).code, 0);
  const Outcome outcome = tilesmith({"tune", path("t1.json.gz"), "--out", path("run"), "--json"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 3);
  EXPECT_EQ(outcome.problem()["best"]["params"]["B"], 128);
  EXPECT_EQ(outcome.problem()["speedup"], 2);
  EXPECT_EQ(tilesmith({"check", path("run/best.toml"), "--compile", "1"}).code, 0);
  EXPECT_EQ(tilesmith({"export", path("run"), "--out", path("library")}).code, 0);
}

TEST_F(T1, TheGridFollowsEachTunersRules) {
  EXPECT_EQ(plan().launches[0].grid, (Extent{15, 2, 1}));
  spec()["GlobalSizeType"] = "OpenCL";
  spec()["GlobalSize"]["X"] = "1000";
  EXPECT_EQ(plan().launches[0].grid, (Extent{16, 2, 1}));
  spec().update(Json::parse(
      R"({"ProblemSize": [1000, 9], "GridDivX": ["B", "W + 1"], "LocalSize": {"X": "B", "Y": 2}})"));
  EXPECT_EQ(plan().launches[0].grid, (Extent{4, 5, 1}));
  const Description& made = family();
  EXPECT_THAT(
      made.kernel.program(made.variables({64, 3}), "sm_90a").defines,
      ::testing::IsSupersetOf({::testing::Pair("kernel_tuner", "1"), ::testing::Pair("block_size_y", "2")}));
}

TEST_F(T1, WithoutDivisorsTheGridIsThatOfTheTunerThatTheFileFits) {
  const auto expect_grid = [&](const Extent& grid, const std::string& note) {
    EXPECT_EQ(plan().launches[0].grid, grid);
    EXPECT_THAT(tilesmith({"check", saved()}).out, HasSubstr(note));
  };
  spec()["ProblemSize"] = {1000, 9};
  expect_grid({15, 2, 1}, "as in KTT");

  file["ConfigurationSpace"]["TuningParameters"][0]["Name"] = "block_size_x";
  file["ConfigurationSpace"].erase("Conditions");
  spec()["Arguments"][0]["FillValue"] = 1;
  spec()["LocalSize"]["X"] = "block_size_x";
  spec()["GlobalSize"] = {{"X", "1"}};
  expect_grid({16, 9, 1}, "as in Kernel Tuner");

  spec()["GlobalSize"]["X"] = "ProblemSize[0] // block_size_x // W";
  expect_grid({5, 1, 1}, "as in KTT");
}

TEST_F(T1, ABoundOnTheSumOfDifferencesIsSharedOutOverTheLargestOutput) {
  add_argument(R"({"Name": "z", "Type": "float2", "MemoryType": "Vector", "Size": 500})");
  for (const char* target : {"z", "y"}) {
    spec()["ReferenceArguments"].push_back({{"TargetName", target},
                                            {"FillValue", 0.5},
                                            {"ValidationMethod", "AbsoluteDifference"},
                                            {"ValidationThreshold", 1}});
  }
  const Tolerance tolerance = family().workload({64, 3}, 0, CacheMode::cold).tolerances.at("z");
  EXPECT_EQ(std::tuple(tolerance.atol, tolerance.rtol, tolerance.rms_share), std::tuple(0.001, 0, 0));
}

TEST_F(T1, ArgumentsKeepTheirSizesFillsAndMemories) {
  spec()["ProblemSize"] = {10, 20};
  spec()["SharedMemory"] = 100;
  add_argument(R"j({"Name": "taps", "Type": "float", "MemoryType": "Vector", "MemType": "Constant",
                   "Size": "ProblemSize[1] + max(B)", "FillType": "Random", "FillValue": 20})j");
  add_argument(R"({"Name": "sums", "Type": "double2", "MemoryType": "Vector", "Size": "W * 2", "Output": 1,
                   "FillType": "Constant", "FillValue": -1.5})");
  add_argument(R"({"Name": "scale", "Type": "int16", "MemoryType": "Symbol", "FillValue": 0})");
  add_argument(R"({"Type": "float4", "MemoryType": "Local", "Size": 2})");
  const Plan made = plan();
  const Buffer &taps = *made.find_buffer("taps"), &sums = *made.find_buffer("sums");
  EXPECT_EQ(std::tuple(taps.count(), taps.low, taps.high, taps.constant), std::tuple(148, 0, 20, "taps"));
  EXPECT_EQ(std::tuple(sums.bytes(), sums.low, sums.high, sums.role),
            std::tuple(96, -1.5, -1.5, Role::inout));
  EXPECT_EQ(made.find_buffer("scale")->constant, "scale");
  EXPECT_EQ(made.launches[0].args.size(), 4);
  EXPECT_EQ(made.launches[0].shared_memory, 132);
}

TEST_F(T1, GeneratorsAndRawFilesGiveInputsAndExpectedOutputs) {
  write("x.bin", "\1\2\3\4");
  add_argument(
      R"({"Name": "x", "Type": "int16", "MemoryType": "Vector", "Size": 2, "FillType": "BinaryRaw", "DataSource": "x.bin"})");
  spec()["ReferenceArguments"] =
      Json::parse(R"([{"Name": "r", "TargetName": "y", "FillType": "Generator", "DataSource": "2 * i + 3",
      "ValidationMethod": "SideBySideRelativeComparison", "ValidationThreshold": 0.25}])");
  const Description& made = family();
  EXPECT_EQ(made.evidence, Evidence::files);
  EXPECT_EQ(read_npy(made.inputs.at("x").path, DataType::i16), "\1\2\3\4");
  EXPECT_EQ(read_npy(made.expected.at("y").path, DataType::u8), "\3\5\7\11");
  EXPECT_EQ(made.workload({64, 3}, 0, CacheMode::cold).tolerances.at("y").rtol, 0.25);

  write("k.cu", "__global__ void k(float, float*, const short*) {}\n");
  ASSERT_EQ(tilesmith({"tune", saved(), "--out", path("run")}).code, 0);
  EXPECT_EQ(tilesmith({"check", path("run/best.toml")}).code, 0);
  write("x.bin", "\1");
  EXPECT_THAT(refusal(), HasSubstr("has 1 bytes, but 'x' has 4"));
}

TEST_F(T1, OptionsAndTemplatesReachTheCompiler) {
  write("k.cu",
        "#include <math.h>\n#include <h.cuh>\ntemplate <int N, class T> __global__ void k(float, T*) { "
        "static_assert(N == B && Q == 2, \"\"); }\n");
  fs::create_directory(path("headers"));
  write("headers/h.cuh", "");
  spec()["KernelName"] = "k<B, float>";
  spec()["CompilerOptions"] = {"-std=c++11", "-O3 -I headers", "-DQ=1 + 1",
                               "-arch",      "sm_70",          "-maxrregcount 32"};
  const Outcome outcome = tilesmith({"check", saved(), "--compile", "1"});
  EXPECT_EQ(outcome.code, 0) << outcome.out;
  EXPECT_THAT(outcome.out, HasSubstr("-arch=sm_70 is dropped"));
}

TEST_F(T1, AnUnusableKernelIsCountedAndReplayedButNotTuned) {
  for (const auto& [pointer, value, why] : {std::tuple{"/Language", "OpenCL", "Language: only CUDA"},
                                            {"/KernelFile", "gone.cu", "KernelFile: cannot find"},
                                            {"/LocalSize/X", "block_size_x", ": X: in \"block_size_x\""},
                                            {"/Arguments/1/FillType", "Script", "Script is not supported"},
                                            {"/Arguments/1/Size", "B", "use max(P)"},
                                            {"/Arguments/1/AccessType", "ReadOnly", "none is an output"}}) {
    file = Json::parse(kT1);
    spec()[Json::json_pointer(pointer)] = value;
    const Outcome checked = tilesmith({"check", saved(), "--json"});
    ASSERT_EQ(checked.code, 0) << checked.err;
    EXPECT_EQ(checked.problem()["candidates"], 3);
    EXPECT_THAT(checked.problem()["notes"][0], HasSubstr(why));
    const Outcome tuned = tilesmith({"tune", saved(), "--out", path("run")});
    EXPECT_EQ(tuned.code, 2);
    EXPECT_THAT(tuned.err, HasSubstr(why));
  }
  write("cache.json", R"({"tune_params_keys": ["B"], "cache": {"32": {"B": 32, "time": 1}}})");
  EXPECT_EQ(tilesmith({"tune", saved(), "--out", path("run"), "--replay", path("cache.json")}).code, 0);
  EXPECT_EQ(tilesmith({"check", path("run/best.toml"), "--json"}).problem()["candidates"], 1);
  EXPECT_THAT(tilesmith({"export", path("run"), "--out", path("library")}).err,
              HasSubstr("without a kernel"));
}

TEST_F(T1, AFaultInTheSpaceNamesItsLine) {
  const auto error = [&](const std::string& from, const std::string& to) {
    std::string text = kT1;
    return input_error([&] { problems(text.replace(text.find(from), from.size(), to)); });
  };
  EXPECT_THAT(error("32 * W", "32 * V"), HasSubstr(":6: Expression: in \"B != 32 * V\""));
  EXPECT_THAT(error("32 * i", "-i"), HasSubstr(":4: Values: -1 is no uint"));
  EXPECT_THAT(error("\"W\"", "\"B\""), HasSubstr(":5: Name: two parameters"));
  EXPECT_THAT(error("[9]}", "[9]"), HasSubstr(":5: this is not valid JSON"));
  EXPECT_THAT(error("[9]", std::string(100, '[')), HasSubstr(":5: this is nested over 64"));
}

TEST_F(T1, ValuesTakeTheirTypeAndABadDefaultIsNotRaced) {
  Json& params = file["ConfigurationSpace"]["TuningParameters"];
  params[0]["Default"] = 96;
  EXPECT_FALSE(family().default_params);
  params[0]["Values"] = "[64 / 2]";
  params[1].update({{"Type", "float"}, {"Values", "[1, 2]"}});
  EXPECT_EQ(Value(family().first_values()).repr(), "[32, 1.0]");
}

TEST_F(T1, BudgetsAndTheSearchCarryOver) {
  file["Search"] =
      Json::parse(R"({"Name": "random_sample", "Attributes": [{"Name": "popsize", "Value": 3}]})");
  file["Budget"] = Json::parse(
      R"([{"Type": "TuningDuration", "BudgetValue": 90}, {"Type": "ConfigurationCount", "BudgetValue": 7},
                                   {"Type": "ConfigurationFraction", "BudgetValue": 0.6}])");
  const Config config(saved(), {"auto", "random"});
  EXPECT_EQ(config.settings.strategy, "random");
  EXPECT_EQ(config.settings.budget_s, 90);
  EXPECT_EQ(config.settings.max_trials, 7);
  const Outcome outcome = tilesmith({"tune", saved(), "--out", path("run"), "--json"});
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2);
  EXPECT_THAT(outcome.err, HasSubstr("'popsize' is ignored"));
}

TEST_F(T1, AnAttributesNumberMayBeAString) {
  file["Search"] =
      Json::parse(R"({"Name": "random_sample", "Attributes": [{"Name": "max_fevals", "Value": "5"},
      {"Name": "time_limit", "Value": "1.5"}, {"Name": "seed", "Value": "3"}]})");
  const Config config(saved(), {"auto", "random"});
  EXPECT_EQ(config.settings.max_trials, 5);
  EXPECT_EQ(config.settings.budget_s, 1.5);
  EXPECT_EQ(config.settings.seed, 3);
}

TEST_F(T1, ADamagedFileIsReadOrRefusedButNeverCrashes) {
  file.update(Json::parse(
      R"({"General": {"BenchmarkName": "n"}, "Budget": [{"Type": "TuningDuration", "BudgetValue": 9}],
                              "Search": {"Name": "pso", "Attributes": [{"Name": "seed", "Value": 3}]}})"));
  spec().update(Json::parse(R"({"ProblemSize": [8], "GridDivX": ["B"], "CompilerOptions": ["-I", "."],
      "ReferenceArguments": [{"TargetName": "y", "FillType": "Constant", "FillValue": 1, "ValidationThreshold": 0}]})"));
  std::vector<std::string> leaves;
  const Json flat = file.flatten();
  for (const auto& [pointer, value] : flat.items()) leaves.push_back(pointer);
  check_seeded_property(500, [&] {
    Json::json_pointer pointer(*rc::gen::elementOf(leaves));
    if (*rc::gen::element(false, false, true)) pointer.pop_back();
    Json damaged = file;
    damaged[pointer] =
        Json::parse(*rc::gen::element<std::string>("null", "-1", "0.5", "1e30", "true", "[]", "[[1]]", "{}",
                                                   R"("")", R"("a/0")", R"("[B]")", R"("B // 0")"));
    std::string text = damaged.dump(1);
    if (*rc::gen::element(false, false, false, true))
      text.erase(*rc::gen::resize(100, rc::gen::inRange<std::size_t>(1, text.size())), 3);
    const std::string error = input_error([&] { Space(problems(text).front()).size(); });
    RC_ASSERT(error == "no error" || error.starts_with(path("config.toml")));
  });
}

TEST_F(T1, TheExampleCompiles) {
  const Outcome outcome =
      tilesmith({"check", source_path("examples/t1/transpose.json"), "--compile", "1", "--json"});
  ASSERT_EQ(outcome.code, 0) << outcome.out;
  EXPECT_EQ(outcome.problem()["compiled"], 1);
  EXPECT_TRUE(outcome.problem()["notes"].empty());
}

TEST_F(T1, ThePublicSpacesHaveKernelTunersCounts) {
  const fs::path folder = source_path("../shared/spaces/t1");
  if (!fs::exists(folder)) GTEST_SKIP() << "needs the public spaces";
  for (const auto& [name, count] :
       {std::pair{"convolution", 4362}, {"dedispersion", 11130}, {"gemm", 116928}, {"hotspot", 82984}})
    EXPECT_EQ(tilesmith({"check", folder / (std::string(name) + "_milo.json.gz"), "--json"})
                  .problem()["candidates"],
              count);
}

}  // namespace
}  // namespace tilesmith::test
