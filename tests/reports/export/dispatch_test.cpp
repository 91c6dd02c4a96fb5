#include <fmt/format.h>
#include <fmt/ranges.h>

#include <bit>
#include <cmath>

#include "core/runtime/archive.hpp"
#include "core/runtime/bundle.hpp"
#include "tests/reports/export/built_export.hpp"
#include "tests/support/fault.hpp"

namespace tilesmith::test {
namespace {

TEST_F(Dispatch, PicksTheNearestKernelThatIsValid) {
  write("tiles.cu", R"(
namespace sim { __constant__ float taps[3]; }
extern "C" __global__ void pack(const float*, float*) {}
extern "C" __global__ void tiles(int, float, float, const float*, const float*, float*, float*) {}
extern "C" __global__ void plain(float, float*) {})");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "tiles.cu"
problem = { n = [1024, 8, 1] }
dynamic = "n"
params = { V = [1, 2, 8] }
portable = { V = 1 }
valid_when = ["alignment >= 4 * V", "n % V == 0"]
args = [
  { name = "n", type = "i32", value = "n" },
  { name = "time", type = "f32", value = "1 + abs(V - (8 if n > 100 else 2))" },
  { name = "gain", type = "f32", value = 2.5, runtime = true },
  { name = "taps", type = "f32", shape = [3], constant = "sim::taps" },
  { name = "w", type = "f32", shape = [100], weights = true },
  { name = "packed", type = "f32", shape = ["V"], role = "packed" },
  { name = "x", type = "f32", shape = ["n"] },
  { name = "sums", type = "f32", shape = ["n // V"], role = "workspace", fill = "zeros" },
  { name = "y", type = "f32", shape = ["n"], role = "out" },
]
prepare = [{ entry = "pack", grid = [1], block = ["V"], args = ["w", "packed"] }]
launches = [{ entry = "tiles", grid = ["2 * ceil_div(n, V)"], block = ["32 * V"], cluster = [2], shared_memory = "10000 * V", args = ["n", "time", "gain", "packed", "x", "sums", "y"] }]
reference = { entry = "plain", grid = [1], block = [1], prepare = [], args = [{ name = "gain", type = "f32", value = 2.5 }, { name = "y", type = "f32", shape = ["n"], role = "out" }] }
)toml"));
  void* handle = nullptr;
  EXPECT_EQ(call("k_create", &handle, Address{0}, Address{0x2000}, nullptr), kInvalidArgument);
  ASSERT_EQ(call("k_create", &handle, Address{0x1000}, Address{0x2000}, nullptr), kOk);
  EXPECT_THAT(driver->log, ::testing::IsSupersetOf({"load cubin", "copy 12 from 1000 to a000",
                                                    "copy 400 from 2000 to a100", "find _ZN3sim4tapsE",
                                                    "copy 12 from a000 to c000", "wait"}));
  ASSERT_EQ(driver->launches.size(), 3);
  EXPECT_THAT(driver->launches[2].arguments, ElementsAre(0xA100, 0xA500));

  const auto run = [&](std::int64_t n, Address x = 0x500000, Address workspace = 0x30001,
                       Address y = 0x900000) {
    driver->log.clear();
    driver->launches.clear();
    return call("k_run", handle, n, 1.5F, x, y, workspace, Address{77});
  };
  ASSERT_EQ(run(200), kOk);
  EXPECT_THAT(driver->log, ElementsAre("clear 100 at 30100"));
  const FakeDriver::Launch launch = driver->launches.at(0);
  EXPECT_EQ(
      std::tie(launch.symbol, launch.grid, launch.block, launch.cluster, launch.shared_bytes, launch.stream),
      std::tuple("tiles", 50, 256, 2, 80'000, 77));
  EXPECT_THAT(launch.arguments,
              ElementsAre(200, std::bit_cast<std::uint32_t>(1.0F), std::bit_cast<std::uint32_t>(1.5F), 0xA500,
                          0x500000, 0x30100, 0x900000));
  EXPECT_EQ(call<std::size_t>("k_workspace_size", handle, std::int64_t{200}), 1024 + 255);  // For V = 1.

  const std::vector<std::tuple<std::int64_t, std::size_t, ExportMatch, unsigned>> cases{
      {1, 256, kExact, 1},   {8, 256, kExact, 2},     {1024, 256, kExact, 8},
      {16, 256, kNear, 2},   {70'000, 256, kNear, 8}, {3, 256, kNear, 1},
      {1026, 256, kNear, 2}, {1024, 16, kNear, 2},    {1024, 4, kNear, 1}};
  for (const auto& [n, alignment, match, width] : cases) {
    EXPECT_EQ(call("k_match", handle, n, alignment), match) << n;
    ASSERT_EQ(run(n, 0x500000 + alignment), kOk) << n;
    EXPECT_EQ(driver->launches.at(0).block, 32 * width) << n << " " << alignment;
  }
  const auto expect_no_work = [&](int result, ExportStatus status) {
    EXPECT_EQ(result, status);
    EXPECT_TRUE(driver->launches.empty() && driver->log.empty()) << status;
  };
  expect_no_work(run(0, 0), kOk);
  expect_no_work(run(-1), kInvalidArgument);
  expect_no_work(run(8, 0), kInvalidArgument);
  expect_no_work(run(8, 0x500000, 0), kInvalidArgument);
  expect_no_work(run(8, 0x500002), kMisaligned);
  expect_no_work(run((1L << 30) + 1), kUnsupportedSize);
  expect_no_work(run(1L << 31), kUnsupportedSize);

  // At size 8, x and y have 32 bytes each, and the kernel takes 256 of the workspace.
  for (const Address y : {0x500000, 0x500000 + 28, 0x500000 - 28, 0x30100, 0x301FC, 0x30100 - 28})
    expect_no_work(run(8, 0x500000, 0x30001, y), kInvalidArgument);
  expect_no_work(run(8, 0x30180), kInvalidArgument);
  for (const Address y : {0x500000 + 32, 0x500000 - 32, 0x30200})
    EXPECT_EQ(run(8, 0x500000, 0x30001, y), kOk) << y;

  driver->contexts = {2};  // Another GPU is current.
  ASSERT_EQ(run(8), kOk);
  EXPECT_EQ(driver->launches.at(0).context, 1);
  EXPECT_THAT(driver->contexts, ElementsAre(2));
  driver->launch_result = 719;
  EXPECT_EQ(run(8), kCudaError);
  EXPECT_EQ(call("last_cuda_error"), 719);
  call<void>("k_destroy", handle);
  EXPECT_THAT(driver->log, ::testing::IsSupersetOf({"free", "unload"}));

  *driver = {.arch = 86};
  ASSERT_EQ(call("k_create", &handle, Address{0x1000}, Address{0x2000}, nullptr), kOk);
  EXPECT_EQ(driver->log.front(), "load ptx");
  EXPECT_EQ(driver->launches.size(), 1);
  EXPECT_EQ(call("k_match", handle, std::int64_t{1024}, std::size_t{256}), kDefault);
  driver->arch = 70;
  EXPECT_EQ(call("k_create", &handle, Address{0x1000}, Address{0x2000}, nullptr), kUnsupportedDevice);
}

TEST_F(Dispatch, ALayerCopiesMisalignedBuffersAndHasTensorCoresOnOtherGpus) {
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
search = { max_trials = 1, baselines = false, counters = false }
[[layer]]
name = "k"
plugin = "gemm"
dtype = "f16"
m = 2048
n = 1024
k = 64
weights = true
overlap = true
families = ["naive", "mma"]
)toml"));
  constexpr Address kA = 0x1000000, kC = 0x2000000, kWorkspace = 0x8000000;
  constexpr std::size_t kABytes = std::size_t{2} * 2048 * 64, kCBytes = std::size_t{2} * 2048 * 1024;
  void* handle = nullptr;
  const auto run = [&](Address a, Address c, Address workspace) {
    driver->launches.clear();
    return call("k_run", handle, std::int64_t{2048}, a, c, workspace, nullptr);
  };
  ASSERT_EQ(call("k_create", &handle, Address{0x1000}, nullptr), kOk);
  EXPECT_EQ(call<std::size_t>("k_workspace_size_aligned", handle, std::int64_t{2048}), 0);
  EXPECT_EQ(call<std::size_t>("k_workspace_size", handle, std::int64_t{2048}), kABytes + kCBytes + 255);
  EXPECT_EQ(call("k_match", handle, std::int64_t{2048}, std::size_t{2}), kDefault);
  ASSERT_EQ(run(kA + 16, kC, 0), kOk);
  ASSERT_EQ(driver->launches.size(), 1);
  const std::string winner = driver->launches[0].symbol;

  ASSERT_EQ(run(kA + 2, kC + 8, kWorkspace), kOk);
  ASSERT_EQ(driver->launches.size(), 3);
  using ::testing::_;
  EXPECT_THAT(driver->launches[0].arguments, ElementsAre(kWorkspace, kA + 2, _, _, kABytes));
  EXPECT_EQ(driver->launches[1].symbol, winner);
  EXPECT_THAT(driver->launches[1].arguments, ElementsAre(2048, kWorkspace, _, _, kWorkspace + kABytes));
  EXPECT_FALSE(driver->launches[1].overlap);
  EXPECT_THAT(driver->launches[2].arguments, ElementsAre(kC + 8, kWorkspace + kABytes, _, _, kCBytes));
  ASSERT_EQ(run(kA, kC + 2, kWorkspace), kOk);
  EXPECT_THAT(driver->launches.at(0).arguments, ElementsAre(2048, kA, _, _, kWorkspace));
  ASSERT_EQ(run(kA + 2, kC, 0), kOk) << "without a workspace, the buffers stay where they are";
  ASSERT_EQ(driver->launches.size(), 1);
  EXPECT_THAT(driver->launches[0].symbol, HasSubstr("gemm_naive"));
  EXPECT_EQ(run(kA, kC + 2, kA - kCBytes + 256), kInvalidArgument) << "the copy of c would reach into a";
  call<void>("k_destroy", handle);

  // The PTX has no wait for the kernel before it, so it may not overlap even on a newer GPU.
  for (const int arch : {75, 86, 120}) {
    *driver = {.arch = arch, .shared_bytes = 99 << 10};
    ASSERT_EQ(call("k_create", &handle, Address{0x1000}, nullptr), kOk);
    ASSERT_EQ(run(kA, kC, 0), kOk);
    EXPECT_THAT(driver->launches.at(0).symbol, HasSubstr(arch < 80 ? "gemm_naive" : "gemm_block"));
    EXPECT_FALSE(driver->launches.at(0).overlap);
    call<void>("k_destroy", handle);
  }
}

TEST_F(Dispatch, EncodesTensorMapsAndStructsForEachCall) {
  write("maps.cu", "#include <cuda.h>\n__global__ void maps(const __grid_constant__ CUtensorMap, short4) {}");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "maps.cu"
entry = "maps"
problem = { n = 64 }
dynamic = "n"
params = { W = [16, 32] }
valid_when = "n % 4 == 0"
let.width = "6 if n == 1000 else 32 if n == 1004 else W"
let.step = "2 if n == 1008 else 1"
let.swizzle = "80 if n == 1012 else 96 if n == 1016 else 256 if n == 1020 else 64"
grid = [1, "ceil_div(n, 4)"]
block = [1]
args = [
  { name = "y", type = "f32", shape = [10, "n"], role = "out" },
  { name = "y_map", type = "tensor_map", buffer = "y", box = [6, "width"], steps = [3, "step"], swizzle = "swizzle" },
  { name = "flag", type = "u8", value = 7 },
  { name = "count", type = "i32", value = "n" },
  { name = "pair", type = "struct", fields = ["flag", "count"] },
]
)toml"));
  EXPECT_THAT(read("run/recording.t4.json"), HasSubstr("a row of its box has 128 bytes"));
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  ASSERT_EQ(call("k_run", handle, std::int64_t{20}, Address{0x1010}, nullptr, nullptr), kOk);
  EXPECT_EQ(driver->log.back(), "map 10 x 20 by 80 in boxes of 6 x 16, steps 3 x 1");
  EXPECT_THAT(driver->launches.at(0).arguments, ElementsAre(0x1010, 0x14'0000'0007));
  for (std::int64_t n = 1000; n <= 1024; n += 4) {
    EXPECT_EQ(call("k_run", handle, n, Address{0x1010}, nullptr, nullptr), n < 1024 ? kUnsupportedSize : kOk)
        << "TMA takes no map from 1000 to 1020, but this is " << n;
  }
  // The grid's y ends at 65535.
  EXPECT_EQ(call("k_run", handle, std::int64_t{4} * 65535, Address{0x1010}, nullptr, nullptr), kOk);
  EXPECT_EQ(call("k_run", handle, std::int64_t{4} * 65536, Address{0x1010}, nullptr, nullptr),
            kUnsupportedSize);
  EXPECT_EQ(call("k_run", handle, std::int64_t{1} << 31, Address{0x1010}, nullptr, nullptr),
            kUnsupportedSize);
}

TEST_F(Dispatch, ADamagedBundleIsNamedAndLoadsNothing) {
  ASSERT_NO_FATAL_FAILURE(build_export(scripted({.values = "[0]"}), [this] {
    const std::string bytes = read("lib/bundle/k.bin");
    write("lib/bundle/k.bin", bytes.substr(0, bytes.size() / 2));
  }));
  void* handle = nullptr;
  EXPECT_EQ(call("k_create", &handle, nullptr), kCudaError);
  EXPECT_THAT(call<const char*>("status_string", kCudaError), HasSubstr("damaged"));
  EXPECT_EQ(handle, nullptr);
  EXPECT_THAT(driver->log, ElementsAre());
}

TEST(BundleBytes, AnyChangedOrMissingByteIsRefused) {
  using tilesmith_export::decode, tilesmith_export::DriverFailure, tilesmith_export::LayerInfo;
  const std::string bytes = tilesmith_export::encode(LayerInfo{.inputs = {{.name = "x"}}, .kernels = {{}}});
  EXPECT_EQ(decode<LayerInfo>(bytes).inputs.at(0).name, "x");
  for (std::size_t place = 0; place < bytes.size(); ++place) {
    std::string changed = bytes;
    changed[place] ^= 0x40;
    EXPECT_THROW(decode<LayerInfo>(changed), DriverFailure) << place;
    EXPECT_THROW(decode<LayerInfo>(bytes.substr(0, place)), DriverFailure) << place;
  }
}

TEST_F(Dispatch, APipelinePicksItsScheduleByTheMemory) {
  write("k.cu", "__global__ void k(const float*, const float*, float*) {}");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "count"
source = "k.cu"
entry = "k"
problem = { n = 1000 }
dynamic = "n"
valid_when = "n != 7"
grid = ["n"]
block = [1]
args = [
  { name = "x", type = "f32", shape = ["n", 4] },
  { name = "table", type = "f32", shape = [3] },
  { name = "y", type = "f32", shape = ["n", 4], role = "out" },
]

[pipeline]
name = "p"
layers = ["count", "count"]
shuffle = true
params = { CHUNK = 100, THREADS = [0, 2] }
)toml"));
  void *layer = nullptr, *pipeline = nullptr, *pinned = nullptr;
  ASSERT_EQ(call("count_create", &layer, nullptr), kOk);
  EXPECT_EQ(call("p_create", &pipeline, layer, Address{0x1000}, layer, Address{0}), kInvalidArgument);
  ASSERT_EQ(call("p_create", &pipeline, layer, Address{0x1000}, layer, Address{0x2000}), kOk);
  EXPECT_EQ(driver->streams, 6) << "each schedule has two buffers, and a stream for its gathers";
  ASSERT_EQ(call("alloc_pinned", &pinned, std::size_t{230} * 16), kOk);
  std::vector<float> x(230UL * 4), y(x.size());
  std::vector<std::int64_t> order(230, 229);
  const auto run = [&](std::int64_t count, const void* from) {
    driver->log.clear();
    driver->launches.clear();
    return call("p_run", pipeline, count, from, y.data(), order.data());
  };
  const auto launched = [&] {
    std::vector<std::string> symbols;
    for (const FakeDriver::Launch& launch : driver->launches) symbols.push_back(launch.symbol.substr(0, 6));
    return symbols;
  };

  ASSERT_EQ(run(230, pinned), kOk);
  EXPECT_THAT(launched(), ElementsAre("gather", "gather", "gather", "_Z1kPK", "_Z1kPK"));
  ASSERT_EQ(run(230, x.data()), kOk);
  EXPECT_EQ(std::ranges::count(driver->log, "graph"), 2);
  ASSERT_THAT(launched(), ElementsAre("_Z1kPK", "_Z1kPK"));
  const auto &first = driver->launches[0], &second = driver->launches[1];
  EXPECT_EQ(std::tuple(first.grid, first.arguments[1], second.arguments[1]), std::tuple(30, 0x1000, 0x2000));
  EXPECT_EQ(first.arguments[2], second.arguments[0]);

  EXPECT_EQ(run(229, x.data()), kInvalidArgument) << "the order names an item past the end";
  order.assign(230, 0);
  EXPECT_EQ(run(107, x.data()), kUnsupportedSize);
  EXPECT_THAT(driver->log, ElementsAre());
  EXPECT_EQ(call("p_run", pipeline, std::int64_t{1}, Address{0xA000}, y.data(), nullptr), kInvalidArgument);
  EXPECT_EQ(run(10, &y[39]), kInvalidArgument) << "x and y overlap";
  EXPECT_EQ(run(10, &y[40]), kOk);
  EXPECT_EQ(call("p_run", pipeline, std::int64_t{1} << 60, x.data(), y.data(), nullptr), kInvalidArgument)
      << "its bytes wrap round to 0";
  EXPECT_EQ(call("p_run", pipeline, std::int64_t{10}, x.data(), &order[9], order.data()), kInvalidArgument);
  EXPECT_EQ(call("p_run", pipeline, std::int64_t{10}, x.data(), &order[10], order.data()), kOk);
  EXPECT_EQ(run(0, nullptr), kOk);
  driver->launch_result = 719;
  EXPECT_EQ(run(30, x.data()), kCudaError);

  call<void>("p_destroy", pipeline);
  call<void>("free_pinned", pinned);
  EXPECT_EQ(driver->streams + driver->pinned.size(), 0);
}

TEST_F(Dispatch, APipelineKeepsOneChunkUnderWayIfALayerHasState) {
  write("k.cu", "__device__ int calls;\n__global__ void k(const float*, float*) { ++calls; }");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "count"
source = "k.cu"
entry = "k"
problem = { n = 1000 }
dynamic = "n"
grid = ["n"]
block = [1]
args = [{ name = "x", type = "f32", shape = ["n"] }, { name = "y", type = "f32", shape = ["n"], role = "out" }]

[pipeline]
name = "p"
layers = ["count"]
memory = "pinned"
families = ["triple"]
params = { CHUNK = 100 }
)toml"));
  void *layer = nullptr, *pipeline = nullptr;
  ASSERT_EQ(call("count_create", &layer, nullptr), kOk);
  ASSERT_EQ(call("p_create", &pipeline, layer), kOk);
  EXPECT_EQ(driver->streams, 1);
}

TEST_F(Dispatch, AScalarTakesOnlyTheValuesThatWereChecked) {
  write("k.cu", R"(__global__ void k(float, short, unsigned long long, double, float, float*) {}
__global__ void plain(float, short, unsigned long long, double, float*) {})");
  ASSERT_NO_FATAL_FAILURE(build_export(R"toml(
[[kernel]]
name = "k"
source = "k.cu"
entry = "k"
grid = [1]
block = [1]
args = [
  { name = "share", type = "f32", value = 0.8, runtime = true, range = [0.7, 1.1] },
  { name = "shift", type = "i16", value = 0, runtime = true, range = [-3, 5] },
  { name = "seed", type = "u64", value = 1, runtime = true, range = [0, 9] },
  { name = "any", type = "f64", value = 1, runtime = true },
  { name = "pinned", type = "f32", value = 0.1, runtime = true },
  { name = "y", type = "f32", shape = [1], role = "out" },
]
[kernel.reference]
entry = "plain"
args = [
  { name = "share", type = "f32", value = 0.8 },
  { name = "shift", type = "i16", value = 0 },
  { name = "seed", type = "u64", value = 1 },
  { name = "any", type = "f64", value = 1 },
  { name = "y", type = "f32", shape = [1], role = "out" },
]
)toml"));
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  const auto run = [&](float share, std::int16_t shift, std::uint64_t seed, double any, float pinned) {
    return call("k_run", handle, share, shift, seed, any, pinned, Address{0x1000}, nullptr, nullptr);
  };
  EXPECT_EQ(run(0.7F, -3, 0, NAN, 0.1F), kOk);
  EXPECT_EQ(run(1.1F, 5, 9, -1e300, 0.1F), kOk);
  for (const float share : {std::nextafter(0.7F, 0.0F), std::nextafter(1.1F, 2.0F), NAN})
    EXPECT_EQ(run(share, 0, 1, 1, 0.1F), kInvalidArgument) << share;
  for (const std::int16_t shift : std::array<std::int16_t, 2>{-4, 6})
    EXPECT_EQ(run(1, shift, 1, 1, 0.1F), kInvalidArgument) << shift;
  for (const std::uint64_t seed : {10UL, UINT64_MAX})
    EXPECT_EQ(run(1, 0, seed, 1, 0.1F), kInvalidArgument) << seed;
  for (const float pinned : {0.0F, 0.2F, NAN}) EXPECT_EQ(run(1, 0, 1, 1, pinned), kInvalidArgument) << pinned;
  EXPECT_EQ(driver->launches.size(), 2);

  EXPECT_THAT(
      read("lib/include/lib.h"),
      ::testing::AllOf(HasSubstr("share must be from 0.7 to 1.1."), HasSubstr("shift must be from -3 to 5."),
                       HasSubstr("pinned must be 0.1, the only value"), Not(HasSubstr("any must be"))));
  EXPECT_THAT(Json::parse(read("lib/export.json"))["notes"].dump(), HasSubstr("k accepts only pinned = 0.1"));

  // The PyTorch package checks scalars before it touches a tensor.
  variables["PYTHONPATH"] = path("build/python");
  const Outcome python = finish(start_program({"python3", "-c", R"(
import sys, unittest.mock
sys.modules["torch"] = unittest.mock.MagicMock(**{"nn.Module": object})
import lib
for place, value in [(0, 0.7), (0, 1.1), (0, 0.69), (0, float("nan")), (1, -3), (1, 6), (4, 0.1), (4, 0.2)]:
    try:
        lib.K.op.inputs[place].value(value)
    except ValueError as error:
        print(error))"}));
  if (python.code == 127) GTEST_SKIP() << "needs python3";
  EXPECT_EQ(python.out,
            "share must be from 0.7 to 1.1, but is 0.69\nshare must be from 0.7 to 1.1, but is nan\n"
            "shift must be from -3 to 5, but is 6\n"
            "pinned must be 0.1, the only value that was checked, but is 0.2\n")
      << python.err;
}

TEST_F(Dispatch, OverlapsOnlyAKernelThatWaits) {
  const std::string config = scripted({.values = "[0]", .more = "overlap = true"});
  write("k.cu",
        std::string(kScriptedSource) + "__global__ void other() { cudaGridDependencySynchronize(); }");
  EXPECT_THAT(tune(config).out, HasSubstr("never waits for the kernel before it"));
  EXPECT_EQ(tune(scripted({.values = "[0]", .more = "overlap = false"})).code, 0);

  EXPECT_THAT(tilesmith({"check", write("c.toml", config), "--arch", "sm_80", "--compile", "1"}).out,
              HasSubstr("`overlap` needs compute capability 9.0"));

  write("k.cu",
        "#include <cuda_runtime.h>\n__global__ void k(float, float, float, float, float*) { "
        "cudaGridDependencySynchronize(); }");
  ASSERT_NO_FATAL_FAILURE(build_export(config));
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  ASSERT_EQ(call("k_run", handle, std::int64_t{20}, Address{0x1000}, nullptr, nullptr), kOk);
  EXPECT_TRUE(driver->launches.at(0).overlap);
  EXPECT_TRUE(tune(config).problem()["best"]["metrics"].contains("serial_time_us"));
}

TEST_F(Dispatch, ServesOnlyWhatWasChecked) {
  const auto named = [this](const std::string& name, const Script& script) {
    const std::string config = scripted(script);
    return "[[kernel]]\nname = '" + name + "'" + config.substr(config.find("\nsource"));
  };
  ASSERT_NO_FATAL_FAILURE(build_export(
      "[search]\ntimeout = '1s'\n" + named("usual", {.values = "[0]", .more = "any_size = true"}) +
      named("unvouched", {.values = "[0]", .more = "valid_when = 'n < 2**40'"}) +
      named("even", {.values = "[0]", .more = "any_size = true\nvalid_when = 'n % 2 == 0'"}) +
      named("bounded", {.values = "[0]", .more = "any_size = true\nvalid_when = 'n < 2**40'"}) +
      named("fussy", {.values = "[0]", .fault = std::to_string(int(Fault::needs_32_bytes))}) +
      named("disputed", {.values = "[0, 1]",
                         .fault = fmt::format("I * {}", int(Fault::wrong_at_size_one)),
                         .has_reference = false}) +
      named("slow", {.values = "[0]", .pause = "2000 if n > 100 else 0"})));
  const auto status = [this](const std::string& layer, std::int64_t n, Address y) {
    void* handle = nullptr;
    EXPECT_EQ(call(layer + "_create", &handle, nullptr), kOk);
    return call(layer + "_run", handle, n, y, nullptr, nullptr);
  };
  EXPECT_EQ(status("usual", 7, 0x1010), kOk);
  EXPECT_EQ(status("usual", 7, 0x1008), kMisaligned);
  EXPECT_EQ(status("disputed", 100, 0x1000), kOk);
  EXPECT_EQ(status("disputed", 7, 0x1000), kUnsupportedSize);
  EXPECT_EQ(status("fussy", 7, 0x1100), kOk);
  EXPECT_EQ(status("fussy", 7, 0x1010), kMisaligned);
  EXPECT_EQ(status("usual", std::int64_t{1} << 31, 0x1000), kUnsupportedSize);
  EXPECT_EQ(status("even", std::int64_t{1} << 31, 0x1000), kUnsupportedSize);
  EXPECT_EQ(status("bounded", std::int64_t{1} << 31, 0x1000), kOk);
  EXPECT_EQ(status("unvouched", 1000, 0x1000), kOk);
  EXPECT_EQ(status("unvouched", std::int64_t{1} << 31, 0x1000), kUnsupportedSize);
  EXPECT_EQ(status("slow", 99, 0x1000), kOk);
  EXPECT_EQ(status("slow", 101, 0x1000), kUnsupportedSize);
}

TEST_F(Dispatch, ComputesWhatTheConfigsExpressionsGive) {
  const std::vector<std::string> formulas{"(50 - n) // 7",
                                          "(50 - n) % 7",
                                          "n % -7",
                                          "ceil_div(50 - n, -7)",
                                          "n / 8",
                                          "(50 - n) / 3 // 0.5",
                                          "n * 0.7 % 2",
                                          "-n ** 2",
                                          "2 ** (3 - n % 9)",
                                          "int((50 - n) / 3)",
                                          "float(n) + True",
                                          "abs(50 - n)",
                                          "min(n, 40, 99 - n)",
                                          "max([n, 60.5])",
                                          "3 < n <= 67 != n + 1",
                                          "n % 3 and 5 or 0.25",
                                          "not n % 2",
                                          "1 if n < 3 else 2 if n < 70 else 3",
                                          "n in [1, 67, W]",
                                          "n not in range(5)",
                                          "[5, n, 7][n % 5 - 2]",
                                          "sum(n // i for i in range(1, W) if i != 2)",
                                          "all(n % i for i in [2, 3])",
                                          "any([n > 99, n == 1])",
                                          "100 // (n - 1) if n > 1 else 0",
                                          "n > 1 and 100 // (n - 1)",
                                          "(n > 3) / 2",
                                          "half + len([n, n])",
                                          "sum(x * y for x in [n, 2] for y in [x, W])",
                                          "n if 'a' in 'abc' else 1 // 0"};
  std::string parameters, args;
  for (std::size_t i = 0; i < formulas.size(); ++i) {
    parameters += "double, ";
    args += fmt::format("{{ name = 'v{}', type = 'f64', value = \"{}\" }},\n", i, formulas[i]);
  }
  write("many.cu", "__global__ void many(" + parameters + "float*) {}");
  const std::string config = fmt::format(
      "[[kernel]]\nname = 'k'\nsource = 'many.cu'\nentry = 'many'\nproblem = {{ n = 100 }}\ndynamic = "
      "'n'\nparams = {{ W = 4 }}\n"
      "let = {{ half = 'n // 2' }}\ngrid = [1]\nblock = [1]\nargs = [{}{{ name = 'y', type = 'f32', shape = "
      "[1], role = 'out' }}]\n",
      args);
  ASSERT_NO_FATAL_FAILURE(build_export(config));

  const Description family = problems(config).front().families.front();
  void* handle = nullptr;
  ASSERT_EQ(call("k_create", &handle, nullptr), kOk);
  EXPECT_EQ(call("k_run", handle, std::int64_t{0}, Address{0x1000}, nullptr, nullptr),
            kUnsupportedSize);  // y[0] is due.
  for (std::int64_t n = 1; n < 200; ++n) {
    ASSERT_EQ(call("k_run", handle, n, Address{0x1000}, nullptr, nullptr), kOk) << n;
    const Launch expected = family.kernel.plan(family.variables(family.first_values(), n)).launches.front();
    for (std::size_t i = 0; i < formulas.size(); ++i) {
      ASSERT_EQ(std::bit_cast<double>(driver->launches.back().arguments[i]),
                std::bit_cast<double>(*expected.args[i].bits))
          << formulas[i] << " at " << n;
    }
  }
  EXPECT_EQ(call("k_run", handle, INT64_MAX, Address{0x1000}, nullptr, nullptr),
            kUnsupportedSize);  // It overflows.
}

}  // namespace
}  // namespace tilesmith::test
