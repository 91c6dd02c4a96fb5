#include <fmt/format.h>

#include <csignal>

#include "tests/support/npy_file.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class GpuVerification : public OnGpu {
 protected:
  static std::string many_gemms() {
    return "[search]\nstrategy = 'random'\nmax_trials = 40\nbudget = '10m'\n"
           "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f16'\nm = 1024\nn = 1024\nk = 1024\n";
  }
};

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

TEST_F(GpuVerification, AFoldedNormIsRightOnConstantRows) {
  std::vector<float> x(128UL * 768);
  for (std::size_t i = 0; i < x.size(); ++i) {
    const std::array kinds{std::sin(static_cast<float>(i * i % 1009)), 1.0F, -1e4F, 0.3F};
    x[i] = kinds.at(i / 768 % kinds.size());
  }
  write("x.npy", npy_file("<f4", "(128, 768)", x));
  const Outcome outcome = tune(
      "[[layer]]\nname = 'n'\nplugin = 'norm_linear'\nbatch = 128\nchannels = 768\nfilters = 256\n"
      "epsilon = 1e-12\nkeep_norm = true\nfamilies = ['folded']\nfiles = { x = 'x.npy' }",
      {"--max-trials", "6", "--no-counters"});
  if (outcome.err.find("no family 'folded'") != std::string::npos) GTEST_SKIP() << "needs a Hopper GPU";
  ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 6) << outcome.out;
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
