// What a trace says of the host: its calls to NVIDIA's libraries, the config made of them, and its stacks.
#include <unistd.h>

#include <cmath>

#include "core/config/toml.hpp"
#include "tests/support/seeded_property.hpp"
#include "tests/support/traced.hpp"
#include "tracer/reader.hpp"
#include "tracer/reports/call_layer.hpp"
#include "tracer/reports/layer_config.hpp"
#include "tracer/reports/summary.hpp"
#include "tracer/reports/summary_text.hpp"
#include "tracer/reports/timeline.hpp"
#include "tracer/sampling/python_stacks.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;
using Unordered = nlohmann::json;

/// Its parameter says whether library_cases.cpp runs on the real libraries, or on the fake ones.
class HostSide : public OnGpu, public ::testing::WithParamInterface<bool> {
 protected:
  void SetUp() override {
    if (GetParam()) OnGpu::SetUp();
    if (!fs::exists(program())) GTEST_SKIP() << "needs cuBLAS and cuDNN";
  }

  static std::string program() {
    return build_dir() / (GetParam() ? "tests/library_cases" : "tests/faked_library_cases");
  }

  Outcome run_trace(std::vector<std::string> flags, const std::vector<std::string>& command) const {
    flags.insert(flags.begin(), {"trace", "--json", "--force", "--out", path("t")});
    flags.emplace_back("--");
    flags.insert(flags.end(), command.begin(), command.end());
    return tilesmith(flags);
  }

  /// Without their names, which hold their ranks.
  std::vector<Unordered> layers() const {
    std::vector<Unordered> all;
    const Json config = parse_toml(read("layers.toml"), "layers.toml").root;
    for (const Json& layer : config.at("layer")) all.emplace_back(layer).erase("name");
    return all;
  }

  bool has_python_with(const std::string& imports) const {
    const pid_t child =
        start_program({"python3", "-c", "import sys, " + imports + "; sys.exit(sys.version_info < (3, 11))"});
    return child >= 0 && finish(child).code == 0;
  }

  static bool has_note(const Json& summary, const char* words) {
    return summary["notes"].dump().find(words) != std::string::npos;
  }

  /// Null unless one of the longest gaps is put down to it.
  static Json gap_of(const Json& summary, const std::string& function) {
    for (const Json& gap : summary["processes"].back()["gpus"].at(0).at("longest_gaps")) {
      if (gap["function"].dump().find(function) != std::string::npos) return gap;
    }
    return {};
  }
};

const Unordered kKnownCalls{
    {"cublasSgemm_v2 f32 m=2048 n=1024 k=1536", 3},
    {"cublasSgemm_v2 f32 m=2048 n=8 k=1536", 1},
    {"cublasSgemm_v2 tf32 m=128 n=96 k=64 transa=t", 1},
    {"cublasSgemm_v2 failed_with=7", 1},
    {"cublasDgemm_v2 f64 m=16 n=16 k=16", 1},
    {"cublasSgemv_v2 f32 m=40 n=24 transa=t", 1},
    {"cublasSaxpy_v2_64 f32 n=1000", 1},
    {"cublasGemmStridedBatchedEx f16 m=64 n=48 k=32 batch_count=5 transb=t", 1},
    {"cublasLtMatmul bf16 m=384 n=72 k=256 transa=t epilogue=bias+relu", 2},
    {"cudnnConvolutionForward f32 x=2x8x20x14 w=12x4x3x5 stride=2x1", 1},
    {"cudnnConvolutionBackwardData f32 x=2x8x20x14 w=12x4x3x5 stride=2x1", 1},
    {"cudnnBatchNormalizationForwardInference f32 x=2x12x10x14", 1},
    {"cudnnBackendExecute convolution tf32 x=4x32x28x28 w=64x32x3x3 stride=2x2 epilogue=relu", 4}};

TEST_P(HostSide, EachLibraryCallHasOneRangeWithItsSizesAndKernels) {
  const Outcome outcome = run_trace({}, {program(), "calls"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json summary = outcome.json();
  EXPECT_EQ(column(summary["library_calls"], "count"), kKnownCalls);

  std::map<std::string, int> launched;
  for (const Json& row : summary["library_calls"]) {
    EXPECT_EQ(row["kernels"].empty(), row["arguments"].contains("failed_with")) << row;
    for (const Json& kernel : row["kernels"]) launched[kernel["name"]] += kernel["count"].get<int>();
  }
  for (const Json& kernel : summary["kernels"])
    EXPECT_EQ(launched[kernel["name"]], kernel["count"]) << kernel["name"];

  EXPECT_THAT(read("t/summary.txt"), HasSubstr("cublasSaxpy_v2_64 f32 n=1000"));
  EXPECT_THAT(read("t/summary.csv"), HasSubstr(",library_calls,cublasSaxpy_v2_64 f32 n=1000,"));
  EXPECT_THAT(read("t/timeline.json"), HasSubstr(R"("cat":"library","args":{"n":1000,"type":"f32"})"));
}

TEST_P(HostSide, TheConfigHasTheLayersThatComputeTheCallsAndTheCostliestFirst) {
  const Outcome outcome = run_trace({"--config", path("layers.toml")}, {program(), "calls"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Unordered expected = Unordered::parse(R"([
    {"plugin": "gemm", "dtype": "f32", "layout": "nn", "m": [8, 1024], "n": 2048, "k": 1536},
    {"plugin": "gemm", "dtype": "tf32", "layout": "nt", "m": 96, "n": 128, "k": 64},
    {"plugin": "gemm", "dtype": "f32", "layout": "nt", "m": 1, "n": 24, "k": 40, "residual": true},
    {"plugin": "gemm", "dtype": "bf16", "layout": "nt", "m": 72, "n": 384, "k": 256, "bias": true, "activation": "relu"},
    {"plugin": "gemm", "dtype": "f16", "out_dtype": "f32", "layout": "tn", "m": 48, "n": 64, "k": 32, "batch_count": 5,
     "epilogue": "alpha * acc + beta * old",
     "operands": {"alpha": {"kind": "scalar", "dtype": "f32"}, "beta": {"kind": "scalar", "dtype": "f32"}, "old": "output"}},
    {"plugin": "conv2d", "dtype": "f32", "layout": "nchw", "batch": 2, "channels": 8, "height": 20, "width": 14,
     "filters": 12, "filter_size": [3, 5], "padding": [1, 2], "stride": [2, 1], "groups": 2},
    {"plugin": "conv2d", "dtype": "tf32", "layout": "nhwc", "batch": 4, "channels": 32, "height": 28, "width": 28,
     "filters": 64, "filter_size": 3, "padding": 1, "stride": 2, "activation": "relu"}])");
  EXPECT_THAT(layers(), ::testing::UnorderedElementsAreArray(expected.get<std::vector<Unordered>>()));
  EXPECT_EQ(layers().at(0), expected[0]);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("no layer takes f64"), HasSubstr("a convolution's gradient"),
                                 HasSubstr("the call's A is not one dense array")));
  EXPECT_EQ(tilesmith({"report", path("t"), "--format", "config"}).out, read("layers.toml"));

  EXPECT_EQ(problems(read("layers.toml")).size(), 8);
  if (!GetParam()) return;
  const Outcome tuned = tune(read("layers.toml"), {"--max-trials", "1", "--no-baselines", "--no-counters"});
  EXPECT_EQ(tuned.code, 0) << tuned.err;
}

TEST_P(HostSide, APlantedFunctionIsTheCauseOfItsGap) {
  const Outcome outcome = run_trace({"--sample"}, {program(), "gaps"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json summary = outcome.json();
  if (has_note(summary, "no CPU stacks")) GTEST_SKIP() << summary["notes"];
  const Json busy = gap_of(summary, "planted_work");
  ASSERT_FALSE(busy.is_null()) << read("t/summary.txt");
  EXPECT_GT(busy["duration_us"], 49'000);
  EXPECT_GT(busy["share"], 0.5);
  EXPECT_THAT(busy["place"], ::testing::StartsWith("library_cases.cpp:"));
  EXPECT_THAT(busy["callers"].dump(), AllOf(HasSubstr("leave_gaps"), HasSubstr("main")));
  EXPECT_THAT(summary["flame_graphs"][0]["frames"].dump(), HasSubstr("planted_work"));
  EXPECT_THAT(read("t/summary.txt"), HasSubstr("planted_work() at library_cases.cpp:"));
  std::map<std::string, double> us_by_category;
  const Json timeline = Json::parse(read("t/timeline.json"));
  for (const Json& event : timeline["traceEvents"]) {
    if (event["name"] == busy["function"]) us_by_category[event["cat"]] += event["dur"].get<double>();
  }
  EXPECT_GT(us_by_category["gap"], 49'000);
  EXPECT_GT(us_by_category["stack"], 0);

  if (has_note(summary, "only outside the kernel")) GTEST_SKIP() << summary["notes"];
  const Json waiting = gap_of(summary, "planted_wait");
  ASSERT_FALSE(waiting.is_null()) << read("t/summary.txt");
  EXPECT_THAT(waiting["inside"], HasSubstr("nanosleep"));
  EXPECT_NE(waiting["thread"], busy["thread"]);
}

INSTANTIATE_TEST_SUITE_P(Faked, HostSide, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Gpu, HostSide, ::testing::Values(true));

class FakedHostSide : public HostSide {};
INSTANTIATE_TEST_SUITE_P(Faked, FakedHostSide, ::testing::Values(false));

TEST_P(FakedHostSide, PythonMayLoadTheLibrariesLateAndItsOwnFunctionsAreNamed) {
#ifdef TILESMITH_SANITIZE
  GTEST_SKIP() << "Python cannot load a library that has ASan";
#endif
  if (!has_python_with("ctypes")) GTEST_SKIP() << "needs Python 3.11";
  const std::string script = write("app.py", R"(import ctypes, os, sys, time
def pausé():
    time.sleep(0.05)
if os.fork() != 0:
    sys.exit(os.wait()[1])
run = ctypes.CDLL(sys.argv[1], os.RTLD_LOCAL).run_case
run(b"calls")
pausé()
run(b"one")
)");
  const Outcome outcome =
      run_trace({"--sample"}, {"python3", script, build_dir() / "tests/liblibrary_cases_module.so"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json summary = outcome.json();
  Unordered calls = kKnownCalls;
  calls["cublasSgemm_v2 tf32 m=8 n=8 k=8"] = 1;
  EXPECT_EQ(column(summary["library_calls"], "count"), calls);
  if (has_note(summary, "no CPU stacks") || has_note(summary, "no Python stacks"))
    GTEST_SKIP() << summary["notes"];
  Json gap = gap_of(summary, "pausé");
  EXPECT_EQ(gap["place"], "app.py:3") << read("t/summary.txt");
  EXPECT_EQ(gap["callers"], Json::parse(R"([{"function": "<module>", "place": "app.py:8"}])"));
}

// A sanitizer changes the stacks and the order of the libraries, and Python cannot load it.
#ifndef TILESMITH_SANITIZE
TEST_P(FakedHostSide, AConstructorMayWaitForAThreadThatCallsALibrary) {
  if (!has_python_with("ctypes")) GTEST_SKIP() << "needs Python 3.11";
  variables["CALL_IN_CONSTRUCTOR"] = "1";
  const Outcome outcome = run_trace({}, {"python3", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])",
                                         build_dir() / "tests/liblibrary_cases_module.so"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(column(outcome.json()["library_calls"], "count"),
            Unordered({{"cublasSgemm_v2 f32 m=8 n=8 k=8", 1}}));
}

TEST_P(FakedHostSide, UnusualProgramsRunAndTheirCallsAreSeen) {
  const std::string preload = "LD_PRELOAD=" + (build_dir() / "tests/liblarge_tls.so").string();
  const std::map<std::vector<std::string>, int> counts{{{program(), "coroutine"}, 33},
                                                       {{program(), "small_stack", "one"}, 1},
                                                       {{program(), "title", "one"}, 1},
                                                       {{"env", preload, program(), "one"}, 1}};
  for (const auto& [command, count] : counts) {
    const Outcome outcome = run_trace({}, command);
    ASSERT_EQ(outcome.code, 0) << command[1] << outcome.err;
    const Json calls = outcome.json()["library_calls"];
    ASSERT_EQ(calls.size(), 1) << command[1] << calls;
    EXPECT_EQ(calls[0]["count"], count) << command[1];
    EXPECT_EQ(calls[0]["arguments"]["ldc"], 8) << command[1];
  }
}

TEST_P(FakedHostSide, AProgramThatIsRunningIsNeverExecutedAnew) {
  if (!has_python_with("ctypes")) GTEST_SKIP() << "needs Python 3.11";
  const Outcome outcome =
      run_trace({}, {"python3", "-uc", "import ctypes, sys; print('began'); ctypes.CDLL(sys.argv[1])",
                     build_dir() / "tests/liblarge_tls.so"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("began"), HasSubstr("static TLS")));  // As without the tracer.
  EXPECT_EQ(outcome.err.find("began\nbegan"), std::string::npos);
}

TEST_P(FakedHostSide, CallsThatDifferFromALayerGetANote) {
  const Outcome outcome = run_trace({"--config", path("layers.toml")}, {program(), "unlike"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  for (const char* note : {"the matrix that the call adds", "the call's bias is in f32", "'bias_by_batch'",
                           "'bias_by_row'", "'residual_scale'", "'output_scale'", "'output_amax'",
                           "for 1 of its calls: its compute type is not known"})
    EXPECT_THAT(read("layers.toml"), HasSubstr(note));
  EXPECT_THAT(
      layers(),
      ::testing::UnorderedElementsAre(
          Unordered::parse(R"({"plugin": "gemm", "dtype": "bf16", "layout": "nn", "m": 8, "n": 8, "k": 8})"),
          Unordered::parse(
              R"({"plugin": "gemm", "dtype": "f16", "layout": "nn", "m": [8, 9], "n": 16, "k": 16,
                           "bias": true, "residual": true})")));
}
#endif

TEST_P(FakedHostSide, AFailureThatTheHooksMayHaveCausedNamesTheWayOut) {
  const auto names_it = [&](const std::vector<std::string>& flags, const char* script) {
    return has_note(run_trace(flags, {"sh", "-c", script}).json(), "try --no-libraries");
  };
  EXPECT_TRUE(names_it({}, "exit 127"));
  EXPECT_TRUE(names_it({}, "kill -KILL $$"));
  EXPECT_FALSE(names_it({}, "exit 1"));
  EXPECT_FALSE(names_it({"--no-libraries"}, "exit 127"));
}

TEST_P(FakedHostSide, WhereSamplingIsNotPermittedOneNoteSaysSoAndTheRestWorks) {
  variables["LD_PRELOAD"] = build_dir() / "tests/libno_perf_events.so";
  variables["ASAN_OPTIONS"] = "detect_leaks=0:verify_asan_link_order=0";
  const Outcome outcome = run_trace({"--sample"}, {program(), "one"});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const Json summary = outcome.json();
  EXPECT_THAT(summary["notes"].get<std::vector<std::string>>(),
              ::testing::Contains(HasSubstr("stacks")).Times(1));
  EXPECT_TRUE(has_note(summary, "not permitted; set kernel.perf_event_paranoid"));
  EXPECT_EQ(summary["library_calls"].size(), 1);
  EXPECT_FALSE(summary.contains("flame_graphs"));
}

TEST_P(FakedHostSide, AConfigNeedsALayerAndReplacesOnlyItsOwnFile) {
  const std::vector<std::string> flags{"--config", path("t/new/layers.toml")};
  for (int run = 0; run < 2; ++run) EXPECT_EQ(run_trace(flags, {program(), "one"}).code, 0);
  write("t/new/layers.toml", "# edited");
  EXPECT_EQ(run_trace(flags, {program(), "one"}).code, 2);
  EXPECT_EQ(read("t/new/layers.toml"), "# edited");
  EXPECT_EQ(run_trace({"--config", path("t/summary.json")}, {program(), "one"}).code, 2);

  const Outcome none =
      tilesmith(trace_command(path("u"), {"kernel 0 10 a"}, {"--config", path("none.toml")}));
  EXPECT_EQ(none.code, 1);
  EXPECT_THAT(none.err, HasSubstr("no config was written"));
  EXPECT_FALSE(fs::exists(path("none.toml")));
  EXPECT_EQ(run_trace({"--no-libraries"}, {program(), "one"}).json()["library_calls"], Json::array());
}

TEST_P(FakedHostSide, AStoredTraceOpensAndSoDoesOneThatIsDamagedAnywhere) {
  const std::string sample = source_path("tests/data/trace-1-host");
  const Json stored = trace::summarize(trace::read_trace(sample));
  EXPECT_EQ(stored["library_calls"][0]["name"], "cublasSgemm_v2 f32 m=64 n=64 k=64");
  EXPECT_FALSE(gap_of(stored, "planted_work").is_null() || gap_of(stored, "planted_wait").is_null());

  check_seeded_property(150, [&] {
    for (const fs::path& file : trace::trace_files_in(sample)) {
      std::string bytes = *read_file(file);
      for (int i = *rc::gen::inRange(0, 20); i > 0; --i)
        bytes[*rc::gen::resize(100, rc::gen::inRange(trace::kHeader.size(), bytes.size()))] =
            *rc::gen::arbitrary<char>();
      write(file.filename(), bytes);
    }
    const trace::Trace damaged = trace::read_trace(path(""));
    const Json summary = trace::summarize(damaged);
    RC_ASSERT(!trace::summary_text(summary, false).empty());
    parse_toml(trace::config_of_calls(summary["library_calls"]).text, "config");
    std::ostringstream timeline;
    trace::write_timeline(damaged, timeline);
    RC_ASSERT(Json::accept(timeline.str()));
  });
}

TEST_P(FakedHostSide, TheInnermostFunctionWithMostOfAGapIsItsCauseAlsoIfSomeStacksAreCutOff) {
  using trace::Kind;
  constexpr std::uint64_t kMs = 1'000'000;
  const auto pid = static_cast<std::uint32_t>(::getpid());
  trace::Writer launcher(path("job.trace"), "app"), process(path("job.1.trace"), "app");
  launcher.add_fact(trace::fact::kLauncher, "");
  for (const auto& [name, caller] : {std::pair("main", 0U), {"load", 1U}, {"helper", 2U}, {"load", 0U}})
    launcher.add({.kind = Kind::frame,
                  .name = launcher.text(name),
                  .note = launcher.text("/src/app.cu:7"),
                  .amount = caller});
  for (const auto& [start, end, frame] : {std::array{1U, 4U, 2U}, {4U, 8U, 3U}, {8U, 11U, 4U}})
    launcher.add({.kind = Kind::native_stack,
                  .device = pid,
                  .lane = pid,
                  .start = start * kMs,
                  .end = end * kMs,
                  .amount = frame});
  for (const std::uint64_t start : {kMs - 1, 11 * kMs})
    process.add({.kind = Kind::kernel, .start = start, .end = start + 1});
  ASSERT_TRUE(launcher.flush() && process.flush());
  EXPECT_EQ(gap_of(trace::summarize(trace::read_trace(path(""))), "load")["share"], 1);
}

// Each element of a call's matrices must be where the layer's layout has it.
TEST(CallLayers, AProductsLayerReadsTheSameMemoryInEveryOrderAndTransposition) {
  constexpr int kM = 3, kN = 5, kK = 7;
  for (int bits = 0; bits < 32; ++bits) {
    const auto has = [bits](int bit) { return (bits >> bit & 1) != 0; };
    Json call{{"operation", "gemm"},
              {"m", kM},
              {"n", kN},
              {"k", kK},
              {"transa", has(0) ? "t" : "n"},
              {"transb", has(1) ? "t" : "n"},
              {"a_type", "f32"},
              {"b_type", "f32"},
              {"c_type", "f32"},
              {"compute", "f32"}};
    for (const auto& [bit, key] : {std::pair(2, "a_order"), {3, "b_order"}, {4, "c_order"}}) {
      if (has(bit)) call[key] = "row";
    }
    const Json keys = trace::layer_of_call(call)->keys;
    const auto offset = [](bool by_row, int row, int column, int rows, int columns) {
      return by_row ? row * columns + column : column * rows + row;
    };
    const auto in_call = [&](bool transposed, bool by_row, int row, int column, int rows, int columns) {
      return transposed ? offset(by_row, column, row, columns, rows)
                        : offset(by_row, row, column, rows, columns);
    };
    // Of the term with i = 1, j = 2 and k = 4.
    const int a = in_call(has(0), has(2), 1, 4, kM, kK), b = in_call(has(1), has(3), 4, 2, kK, kN);
    const bool swaps = keys["m"] == kN;
    const int row = swaps ? 2 : 1, column = swaps ? 1 : 2;
    const std::string layout = keys["layout"];
    EXPECT_EQ(offset(layout[0] == 'n', row, 4, keys["m"], kK), swaps ? b : a) << call;
    EXPECT_EQ(offset(layout[1] == 'n', 4, column, kK, keys["n"]), swaps ? a : b) << call;
    EXPECT_EQ(offset(true, row, column, keys["m"], keys["n"]), offset(has(4), 1, 2, kM, kN)) << call;
  }
}

TEST(PythonLines, EachFormOfEntryMovesTheLine) {
  // Two instructions on the same line, one on the next, one 100 further, and three that are 2 back.
  const std::string table("\x81\x00\xD8\x01\x02\xE8\x48\x03\xF2\x05\x00\x01\x01", 13);
  std::vector<std::int64_t> lines(8);
  for (int i = 0; i < 8; ++i) lines[i] = trace::python_line(table, 10, i - 1);
  EXPECT_THAT(lines, ElementsAre(10, 10, 10, 11, 111, 109, 109, 109));
  check_seeded_property(200, [] {
    RC_ASSERT(trace::python_line(*rc::gen::arbitrary<std::string>(), 1, 1000) < std::int64_t{1} << 40);
  });
}

class RealHostSide : public HostSide {};
INSTANTIATE_TEST_SUITE_P(Gpu, RealHostSide, ::testing::Values(true));

TEST_P(RealHostSide, AnEagerResNetHasItsCallsItsConfigAndItsPlantedFunction) {
  const std::string script = source_path("tests/tracer/programs/eager_resnet.py");
  if (!has_python_with("importlib.util; assert importlib.util.find_spec('torchvision')"))
    GTEST_SKIP() << "needs torchvision";
  const Outcome outcome =
      run_trace({"--sample", "--config", path("layers.toml")}, {"python3", script, path("calls.json")});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json summary = outcome.json();
  std::map<std::string, int> calls;
  for (const Json& row : summary["library_calls"]) {
    Json call = row["arguments"];
    EXPECT_FALSE(row["kernels"].empty()) << row;
    if (call["operation"].is_null()) continue;
    const Json sizes = call["operation"] == "gemm"
                           ? Json{call["m"], call["n"], call["k"]}
                           : Json{call["x"], call["w"], call["y"], call["stride"], call["padding"]};
    calls[sizes.dump()] += row["count"].get<int>();
  }
  EXPECT_EQ(Unordered(calls), Unordered::parse(read("calls.json")));
  EXPECT_EQ(problems(read("layers.toml")).size(), calls.size());

  if (has_note(summary, "no CPU stacks")) GTEST_SKIP() << summary["notes"];
  Json gap = gap_of(summary, "planted_function");
  ASSERT_FALSE(gap.is_null()) << summary["processes"].back()["gpus"][0]["longest_gaps"] << summary["notes"];
  EXPECT_GT(gap["duration_us"], 49'000);
}

}  // namespace
}  // namespace tilesmith::test
