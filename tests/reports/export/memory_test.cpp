// The memory that an exported call may write: its workspace, its outputs and its handle.
#include <fmt/format.h>

#include <random>

#include "core/runtime/range.hpp"
#include "tests/reports/export/built_export.hpp"

namespace tilesmith::test {
namespace {

class ExportMemory : public Dispatch {
 protected:
  static constexpr Address kWorkspace = Address{1} << 56;

  /// `need` calls the layer, and gives the bytes of the workspace that the call took.
  void expect_covered(void* handle, std::int64_t sizes,
                      const std::function<std::size_t(std::int64_t)>& need) {
    const auto promise = [&](std::int64_t n) {
      return call<std::size_t>("k_workspace_size_aligned", handle, n);
    };
    std::size_t most = 0;
    for (std::int64_t n = 1; n <= sizes && !HasFailure(); ++n) {
      most = std::max(most, need(n));
      ASSERT_GE(promise(n), most) << n;
      ASSERT_GE(promise(n), promise(n - 1)) << n;
      ASSERT_LE(promise(n), most + most / 4 + 1024) << n;
    }
    EXPECT_GT(most, 0);
    for (std::int64_t n = sizes; n < std::int64_t{1} << 41; n += n / 7)
      ASSERT_GE(promise(n + n / 7), promise(n));
  }

  void forget() const {
    driver->log.clear();
    driver->launches.clear();
    driver->events.clear();
  }
};

TEST_F(ExportMemory, TheWorkspaceCoversEverySmallerSizeOfAnyFormula) {
  write("k.cu", "__global__ void k(float, long long, char*, float*) {}");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "k.cu"
entry = "k"
problem = { n = [64, 4096] }
dynamic = "n"
params = { V = [1, 2, 4] }
portable = { V = 1 }
valid_when = ["alignment >= 4 * V", "V != 2 or n != 77", "V != 4 or n % 1000 != 999"]
grid = ["ceil_div(n, 64)"]
block = [1]
cluster = ["2 if V == 4 else 1"]
let.spikes = "(700_000 if n == 1234 else 0) + 90_000 // (n % 701 - 350 or 1) ** 2 + [0, 9, 3][n % 3] * n"
let.bytes = "[3 * n + 50_000 * (n == 77), spikes, 0, int(n * 40.5) + n * n % 5003][V - 1]"
args = [
  { name = "time", type = "f32", value = "1 + abs(V - (4 if n > 500 else 2))" },
  { name = "bytes", type = "i64", value = "bytes" },
  { name = "scratch", type = "u8", shape = ["bytes"], role = "workspace" },
  { name = "y", type = "f32", shape = ["n"], role = "out" },
]
reference = { params = { V = 1 } }
)toml"));
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  expect_covered(handle, 6000, [&](std::int64_t n) {
    std::size_t most = 0;
    for (const Address alignment : {4, 8, 16}) {
      forget();
      EXPECT_EQ(call("k_run", handle, n, 0x1000 + alignment, kWorkspace + 1, nullptr), kOk) << n;
      const std::vector<std::uint64_t>& arguments = driver->launches.at(0).arguments;
      most = std::max<std::size_t>(most, arguments[2] + arguments[1] - kWorkspace - 1);
    }
    return most;
  });
}

TEST_F(ExportMemory, TheWorkspaceCoversEverySmallerBatchOfSplitGemms) {
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[search]
max_trials = 1
[[layer]]
name = "k"
plugin = "gemm"
dtype = "f16"
m = [32, 512]
n = 256
k = 4096
families = ["split_k"]
)toml"));
  std::map<std::int64_t, std::size_t> parts;
  const Json summary = Json::parse(read("lib/export.json"));
  for (const Json& kernel : summary["layers"][0]["kernels"]) {
    for (const Json& tuned : kernel["tuned"]) parts[tuned["size"]] = kernel["params"]["PARTS"];
  }
  driver->shared_bytes = 227 << 10;
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  expect_covered(handle, 3000, [&](std::int64_t m) {
    forget();
    EXPECT_EQ(
        call("k_run", handle, m, Address{1} << 40, Address{2} << 40, Address{3} << 40, kWorkspace, nullptr),
        kOk);
    EXPECT_EQ(driver->launches.size(), 2) << "the kernel that splits was passed over at " << m;
    return parts.at(m <= 128 ? 32 : 512) * m * 256 * sizeof(float);
  });
}

TEST_F(ExportMemory, InputsMayOverlapAndEmptyBuffersMayLieAnywhere) {
  write("k.cu", "__global__ void k(const float*, const float*, float*, float*) {}");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "k.cu"
entry = "k"
problem = { inputs = 8 }
dynamic = "inputs"
grid = [1]
block = [1]
args = [
  { name = "a", type = "f32", shape = ["inputs"] },
  { name = "b", type = "f32", shape = ["inputs"] },
  { name = "sums", type = "f32", shape = ["inputs"], role = "inout" },
  { name = "rest", type = "f32", shape = ["inputs // 2"], role = "out" },
]
)toml"));
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  const auto run = [&](std::int64_t n, Address a, Address b, Address sums, Address rest) {
    return call("k_run", handle, n, a, b, sums, rest, /*workspace=*/sums, nullptr);
  };
  EXPECT_EQ(run(8, 0x100, 0x110, 0x130, 0x150), kOk);
  EXPECT_EQ(run(8, 0x100, 0x110, 0x120, 0x150), kInvalidArgument);
  EXPECT_EQ(run(8, 0x100, 0x100, 0x130, 0x140), kInvalidArgument);
  EXPECT_EQ(run(1, 0x100, 0x100, 0x130, 0x130), kOk);
  EXPECT_THAT(driver->events, ElementsAre("wait on 0", "record on 0")) << "only `create` takes a turn";
}

TEST_F(ExportMemory, CallsThatWriteTheHandleTakeTurnsAndEachImageHasItsOwnNames) {
  write("k.cu", R"(
namespace {
__constant__ float taps[2];
__device__ unsigned done;
__global__ void k(const float* packed, const float* bias, float* y) { *y = taps[1] + atomicAdd(&done, 1); }
}
static __global__ void pack(const float*, float*) {})");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "k.cu"
args = [
  { name = "taps", type = "f32", shape = [2], constant = "taps" },
  { name = "w", type = "f32", shape = [4], weights = true },
  { name = "packed", type = "f32", shape = [4], role = "packed" },
  { name = "y", type = "f32", shape = [1], role = "out" },
]
prepare = [{ entry = "pack", grid = [1], block = [1], args = ["w", "packed"] }]
launches = [{ entry = "k", grid = [1], block = [1], args = ["packed", "w", "y"] }]
)toml"));
  void* handle = nullptr;
  for (const int arch : {100, 90}) {
    *driver = {.arch = arch};
    ASSERT_EQ(call("k_create", &handle, Address{0x100}, Address{0x200}, nullptr), kOk) << arch;
    EXPECT_EQ(driver->log.front(), arch == 90 ? "load cubin" : "load ptx");
  }
  forget();
  for (const Address stream : {1, 2}) ASSERT_EQ(call("k_run", handle, Address{0x900}, nullptr, stream), kOk);
  driver->is_capturing = true;
  ASSERT_EQ(call("k_run", handle, Address{0x900}, nullptr, Address{3}), kOk);
  EXPECT_THAT(driver->events, ElementsAre("wait on 1", "record on 1", "wait on 2", "record on 2"));

  // What the PyTorch package calls.
  const auto run_with = [&](Address w) {
    forget();
    return call("k_run_with", handle, Address{0x300}, w, Address{0x900}, nullptr, nullptr);
  };
  ASSERT_EQ(run_with(0x400), kOk);
  EXPECT_THAT(driver->log, ElementsAre("copy 8 from 300 to c000"));
  EXPECT_THAT(driver->launches.at(0).arguments, ElementsAre(0x400, 0xA200));
  EXPECT_THAT(driver->launches.at(1).arguments, ElementsAre(0xA200, 0x400, 0x900));
  ASSERT_EQ(run_with(0x404), kOk);
  EXPECT_THAT(driver->log, ElementsAre("copy 16 from 404 to a100", "copy 8 from 300 to c000"));
  EXPECT_THAT(driver->launches.at(1).arguments, ElementsAre(0xA200, 0xA100, 0x900));
  EXPECT_EQ(run_with(0x8F4), kInvalidArgument);
}

TEST(ExportRange, HoldsEveryValueOfARandomExpression) {
  using tilesmith_export::Number, tilesmith_export::Range;
  constexpr int kSizes = 12;
  struct Term {
    Range bounds;
    std::vector<Number> values;
  };
  const auto apply = [](unsigned operation, auto a, auto b, auto c) -> decltype(a) {
    return std::array{a + b,          a - b,       a * b,     a / b,          a % b,  floor_div(a, b),
                      ceil_div(a, b), power(a, b), min(a, b), max(a, b),      abs(a), to_int(a),
                      to_float(a),    -a,          !a,        a && b,         a || b, a < b,
                      a <= b,         a == b,      a != b,    choose(a, b, c)}
        .at(operation % 22);
  };
  std::mt19937 engine(1);
  for (int round = 0; round < 3000; ++round) {
    const std::int64_t low = 1 + static_cast<std::int64_t>(engine() % 40);
    std::vector<Term> terms{{{low, low + kSizes - 1}, {}}};
    for (int i = 0; i < kSizes; ++i) terms[0].values.emplace_back(low + i);
    for (const Number constant : {Number(2), Number(-3), Number(0.7), Number(engine() % 30)})
      terms.push_back({constant, std::vector(kSizes, constant)});
    for (int step = 0; step < 12; ++step) {
      const auto pick = [&] { return terms[engine() % terms.size()]; };
      const Term a = pick(), b = pick(), c = pick();
      const unsigned operation = engine();
      Term made{apply(operation, a.bounds, b.bounds, c.bounds), {}};
      for (int i = 0; i < kSizes; ++i) {
        const Number value =
            made.values.emplace_back(apply(operation, a.values[i], b.values[i], c.values[i]));
        if (!value.is_valid() || !std::isfinite(value.real())) continue;
        const std::string where =
            fmt::format("operation {} of round {} gives {}", operation % 22, round, value.real());
        ASSERT_TRUE((made.bounds.low <= value && value <= made.bounds.high).is_true()) << where;
        ASSERT_TRUE(!made.bounds.is_whole() ||
                    (value % std::max<std::int64_t>(made.bounds.divisor(), 1) == 0).is_true())
            << where;
      }
      terms.push_back(made);
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
