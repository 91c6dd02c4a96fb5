#include <fmt/format.h>

#include <csignal>

#include "tests/support/npy_file.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class GpuVerification : public OnGpu {
 protected:
  GpuVerification() { write("planted.cu", *read_file(source_path("tests/data/planted.cu"))); }

  // On random inputs, `atol` is too wide to notice one term.
  static std::string planted(const std::string& modes, const std::string& rows_type = "i32") {
    return fmt::format(R"toml(
[search]
strategy = "exhaustive"
timeout = "2s"
finalists = 12

[[kernel]]
name = "matvec"
source = "planted.cu"
entry = "matvec"
problem = {{ rows = 1001, columns = 256 }}
dynamic = "rows"
params = {{ MODE = {} }}
grid = ["ceil_div(rows, 32)"]
block = [32]
atol = 1.5
exact = true
args = [
  {{ name = "rows", type = "{}", value = "rows" }},
  {{ name = "columns", type = "i32", value = "columns" }},
  {{ name = "a", type = "f32", shape = ["rows", "columns"] }},
  {{ name = "x", type = "f32", shape = ["columns"], density = 1 }},
  {{ name = "y", type = "bf16", shape = ["rows"], role = "out" }},
  {{ name = "runs", type = "u32", shape = [1], role = "workspace" }},
]
[kernel.reference]
entry = "matvec_plain"
args = [
  {{ name = "rows", type = "i32", value = "rows" }},
  {{ name = "columns", type = "i32", value = "columns" }},
  {{ name = "a", type = "f32", shape = ["rows", "columns"] }},
  {{ name = "x", type = "f32", shape = ["columns"] }},
  {{ name = "y", type = "f32", shape = ["rows"], role = "out" }},
]
)toml",
                       modes, rows_type);
  }

  static std::string many_gemms() {
    return "[search]\nstrategy = 'random'\nmax_trials = 40\nbudget = '10m'\n"
           "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f16'\nm = 1024\nn = 1024\nk = 1024\n";
  }
};

TEST_F(GpuVerification, EachPlantedFaultGetsItsStatusAndNoneWins) {
  const std::map<std::string, std::pair<Status, std::string>> expected{
      {"one_nan", {Status::wrong, "y[0] is nan"}},
      {"skips_last_row", {Status::wrong, "y[1000] is unwritten"}},
      {"drops_one_term", {Status::wrong, "small-integer inputs"}},
      {"writes_past_end", {Status::wrong, "0 bytes past the end of 'y'"}},
      {"writes_before_start", {Status::wrong, "2 bytes before the start of 'y'"}},
      {"changes_input", {Status::wrong, "changed its input a[0, 0]"}},
      {"reads_past_end", {Status::wrong, "y[0] is nan"}},
      {"faults", {Status::crashed, "CUDA_ERROR_"}},
      {"spins", {Status::timed_out, "took over 2 s"}},
      {"stale_workspace", {Status::wrong, "after the race"}},
      {"strays_later", {Status::wrong, "wrote out of bounds"}},
      {"wrong_at_one_row", {Status::wrong, "at rows = 1,"}},
      {"right", {Status::ok, ""}}};
  Json modes = Json::array();
  for (const auto& [mode, outcome] : expected) modes.push_back(mode);

  const Outcome outcome = tune(planted(modes.dump()));
  ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
  EXPECT_EQ(outcome.problem()["best"]["params"]["MODE"], "right");
  const std::vector<Trial> trials = stored_trials("matvec");
  ASSERT_EQ(trials.size(), expected.size());
  for (const Trial& trial : trials) {
    const auto& [status, message] = expected.at(trial.candidate.values[0].as_string());
    EXPECT_EQ(name_of(trial.status), name_of(status)) << trial.candidate.text() << ": " << trial.message;
    EXPECT_THAT(trial.message, HasSubstr(message));
  }
}

TEST_F(GpuVerification, ArgumentsThatDoNotFitAreRefusedBeforeLaunch) {
  const Outcome outcome = tune(planted("['right']", "i64"));
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(
      outcome.problem()["failure_examples"]["launch_failed"].get<std::string>(),
      HasSubstr(
          "argument 1 of matvec takes a 32-bit integer, but `args` gives 'rows', a scalar of type i64"));
}

TEST_F(GpuVerification, InPlaceKernelsAreRestoredBetweenRuns) {
  // A second run on the same data would see a value above 1, and trap.
  write("once.cu",
        "__global__ void once(float* y) { if (y[threadIdx.x] > 1) __trap(); y[threadIdx.x] += 5; }");
  // A warm cache has one set of buffers, so a short lap must not repeat its rotation.
  for (const std::string cache : {"cold", "warm"}) {
    const Outcome outcome = tune("[search]\ncache = '" + cache + R"toml('
[[kernel]]
name = "once"
source = "once.cu"
entry = "once"
grid = [1]
block = [64]
reference = {}
args = [{ name = "y", type = "f32", shape = [64], role = "inout" }]
)toml");
    ASSERT_EQ(outcome.code, 0) << outcome.out;
    EXPECT_TRUE(outcome.problem()["best"]["metrics"]["occupancy"].is_number()) << outcome.out;
  }
}

TEST_F(GpuVerification, AnInfinityMatchesOnlyItself) {
  write("edge.cu",
        "__global__ void edge(float* y) { y[threadIdx.x] = threadIdx.x ? 1 : __uint_as_float(BITS); }");
  const auto against = [&](const std::string& bits) {
    fs::remove_all(path("run"));
    return tune(R"toml(
[search]
strategy = "exhaustive"
[[kernel]]
name = "edge"
source = "edge.cu"
entry = "edge"
params = { BITS = [0x7F800000, 0xFF800000, 0x3F800000] }
grid = [1]
block = [32]
args = [{ name = "y", type = "f32", shape = [32], role = "out" }]
reference.params.BITS = )toml" +
                bits);
  };
  for (const char* infinity_or_one : {"0x7F800000", "0x3F800000"}) {
    const Json problem = against(infinity_or_one).problem();
    EXPECT_EQ(problem["trials"]["ok"], 1) << problem;
    EXPECT_EQ(problem["trials"]["wrong"], 2) << problem;
  }
  EXPECT_THAT(against("0x7FC00000").err, HasSubstr("wrote 1 NaNs"));
}

TEST_F(GpuVerification, EveryTypeIsFilledAndCompared) {
  write(
      "typed.cu",
      "#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n"
      "__global__ void flip(const T* x, T* y) { y[threadIdx.x] = x[BAD ? threadIdx.x : 32 - threadIdx.x]; }");
  const std::map<std::string, std::string> types{{"f16", "__half"},
                                                 {"bf16", "__nv_bfloat16"},
                                                 {"f64", "double"},
                                                 {"i8", "signed char"},
                                                 {"u16", "unsigned short"},
                                                 {"i32", "int"},
                                                 {"u64", "unsigned long long"},
                                                 {"bool", "bool"}};
  std::string config;
  for (const auto& [type, spelling] : types) {
    config += fmt::format(
        "[[kernel]]\nname = '{0}'\nsource = 'typed.cu'\nentry = 'flip'\ngrid = [1]\nblock = [33]\nreference "
        "= {{}}\n"
        "params = {{ BAD = [false, true], T = ['{1}'] }}\n"
        "args = [{{ name = 'x', type = '{0}', shape = [33] }}, {{ name = 'y', type = '{0}', shape = [33], "
        "role = 'out' }}]\n",
        type, spelling);
  }
  const Outcome outcome = tune(config);
  ASSERT_EQ(outcome.code, 0) << outcome.out;
  for (std::size_t i = 0; i < types.size(); ++i) {
    EXPECT_EQ(outcome.problem(i)["trials"]["ok"], 1) << outcome.problem(i);
    EXPECT_EQ(outcome.problem(i)["trials"]["wrong"], 1) << outcome.problem(i);
  }
}

TEST_F(GpuVerification, AnIntegerThatLooksLikePoisonGetsItsTolerance) {
  write("bytes.cu", "__global__ void bytes(unsigned char* y) { y[threadIdx.x] = threadIdx.x + OFF; }");
  const Outcome outcome = tune(R"toml(
[[kernel]]
name = "bytes"
source = "bytes.cu"
entry = "bytes"
params = { OFF = [0, 1, 2] }
grid = [1]
block = [200]
atol = 1
args = [{ name = "y", type = "u8", shape = [200], role = "out" }]
reference = {}
)toml");
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2);
  EXPECT_EQ(outcome.problem()["trials"]["wrong"], 1);
}

TEST_F(GpuVerification, FinalistsMeetEachTableOfFiles) {
  for (const auto& [name, size] : {std::pair{"small.npy", 0.01F}, {"large.npy", 30.0F}}) {
    std::vector<float> weights(64UL * 64);
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = size * std::sin(static_cast<float>(i * i));
    write(name, npy_file("<f4", "(64, 64)", weights));
  }
  const Outcome outcome = tune(
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f16'\nm = 48\nn = 64\nk = 64\n"
      "files = [{ b = 'small.npy' }, { b = 'large.npy' }]",
      {"--max-trials", "3"});
  ASSERT_EQ(outcome.code, 0) << outcome.out;
  EXPECT_EQ(outcome.problem()["trials"]["wrong"], 0) << outcome.out;
}

TEST_F(GpuVerification, ResumesAfterSigint) {
  variables["TILESMITH_CACHE_DIR"] = path("cache");
  expect_resume_after(SIGINT, many_gemms(), "g", 40);
}

TEST_F(GpuVerification, ResumesAfterSigkill) {
  variables["TILESMITH_CACHE_DIR"] = path("cache");
  expect_resume_after(SIGKILL, many_gemms(), "g", 40);
}

}  // namespace
}  // namespace tilesmith::test
