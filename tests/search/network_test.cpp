#include <dlfcn.h>

#include <bit>
#include <numeric>

#include "core/base/lists.hpp"
#include "core/runtime/archive.hpp"
#include "search/gpu/network/chain_model.hpp"
#include "search/gpu/network/network_bundle.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/small_network.hpp"

namespace tilesmith::test {
namespace {

class Networks : public OnGpuOrHost {
 protected:
  /// The result of the last problem.
  ProblemResult tuned(const std::string& config, const std::vector<NamedTensor>& weights) const {
    write("net.safetensors", small_network::file_of(weights));
    const Outcome outcome = tune(config);
    EXPECT_LE(outcome.code, 1) << outcome.err;
    return results().back();
  }

  std::vector<ProblemResult> results() const {
    return Store(path("run"), Store::Access::read).current_results();
  }

  static std::string at_batch_1(const std::string& more = "") {
    return small_network::layers("2") + small_network::kNetwork + more;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Networks, ::testing::Values(true));
INSTANTIATE_TEST_SUITE_P(Host, Networks, ::testing::Values(false));

TEST_P(Networks, AFusedStepRunsOnlyIfItIsRightAndAFaultInAnyOtherIsCaught) {
  const std::string fused =
      fmt::format("fused = [{}, {}]", small_network::fused("second"), small_network::fused("first"));
  const ProblemResult result = tuned(at_batch_1(fused), small_network::weights());
  ASSERT_TRUE(result.timeline) << result.error;
  const NetworkResult& timeline = *result.timeline;
  EXPECT_THAT(transformed(timeline.steps, &StepResult::step), ElementsAre(5, 2, 3));
  EXPECT_THAT(result.notes,
              ElementsAre(HasSubstr("the fused step of 'u' was dropped: with it, 'y' has an error")));
  EXPECT_EQ(timeline.launches, 3);
  EXPECT_LT(timeline.time_us, timeline.start_us);
  const auto times_us = transformed(timeline.steps, &StepResult::time_us);
  EXPECT_NEAR(std::reduce(times_us.begin(), times_us.end()), timeline.time_us, 1e-6);
  EXPECT_LE(timeline.error, timeline.allowed_error);
  EXPECT_LT(timeline.allowed_error, 1e-4);

  // The layers passed on random weights, and keep their results.
  const std::vector<std::tuple<std::size_t, float, std::string>> faults{
      {1, 1001, "the first step to go wrong writes 'v', with an error of 0.001"},
      {1, 1002, "NaN"},
      {2, 1003, "wrote out of bounds, 0 bytes past the end of 'y'"},
      {0, 1004, "changed its input 'x'"},
      {1, 1005, "no step goes wrong without overlap"}};
  for (const auto& [tensor, fault, message] : faults) {
    if (fault == 1005 && GetParam()) continue;  // A GPU does not promise to overlap.
    const ProblemResult failed = tuned(at_batch_1(), small_network::weights(tensor, fault));
    EXPECT_FALSE(failed.timeline) << fault;
    ASSERT_EQ(failed.failures.size(), 1) << fault << failed.error;
    EXPECT_THAT(failed.failures.front().example, HasSubstr(message));
  }
}

TEST_P(Networks, StateIsUpdatedInPlaceAndAWrongUpdateIsCaught) {
  const auto rival = [](const char* layer) {
    return fmt::format("{{ layer = '{}', replaces = ['total'], inputs = {{ x = 's' }}, output = 'total' }}",
                       layer);
  };
  const std::string config = small_network::with_state();
  const ProblemResult result =
      tuned(config + fmt::format("fused = [{}, {}]", rival("gather"), rival("halving_gather")),
            small_network::weights());
  ASSERT_TRUE(result.timeline) << result.error;
  EXPECT_LT(result.timeline->allowed_error, 1e-4);
  EXPECT_THAT(result.notes, ElementsAre(HasSubstr("was dropped: with it, 'total' has an error")));

  std::string idle = config;
  const std::string values = R"(name = "x", type = "f32", shape = [2, 8])";
  idle.replace(idle.find(R"(inputs = ["x"])"), 14, "inputs = ['x', 'tiny']");
  idle.replace(idle.find(R"(x = "s" }, output = "total")"), 7, "x = 'tiny'");
  idle.insert(idle.find(values) + values.size(), ", range = [-1e-12, 1e-12]");
  EXPECT_THAT(tuned(idle, small_network::weights()).error, HasSubstr("'total' is lost in rounding"));

  // Alone, `mix` is right. In place, it reads elements that it has overwritten, unless a warp runs as one.
  if (GetParam()) return;
  const std::string right = R"(layer = "join", inputs = { a = "s", b = "x" })";
  std::string wrong = config;
  wrong.replace(wrong.find(right), right.size(), "layer = 'mix', inputs = { x = 's' }, weights = 'second'");
  wrong.replace(wrong.find(R"(inputs = ["x"])"), 14, "inputs = []");
  const ProblemResult failed = tuned(wrong, small_network::weights());
  ASSERT_EQ(failed.failures.size(), 1) << failed.error;
  EXPECT_THAT(failed.failures.front().example, HasSubstr("the first step to go wrong writes 's'"));
}

TEST_P(Networks, OnlyANetworkTunesItsLayersTooAndAReplayExportsOnlyThose) {
  write("net.safetensors", small_network::file_of(small_network::weights()));
  const Outcome outcome = tune(at_batch_1(), {"--only", "net"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_TRUE(results().back().timeline);

  const std::string recording = write("recording.json", read("run/recording.t4.json"));
  fs::remove_all(path("run"));
  ASSERT_EQ(tune(at_batch_1(), {"--only", "net", "--replay", recording}).code, 0);
  const Outcome exported = tilesmith({"export", path("run"), "--out", path("lib")});
  EXPECT_EQ(exported.code, 0) << exported.err;
  EXPECT_THAT(exported.out, HasSubstr("a replay does not settle a network's steps"));
}

class GpuNetworks : public OnGpu {};

// The limit follows the type: it admits what a right kernel loses, and little more.
TEST_F(GpuNetworks, BuiltInLayersPassWithinALimitThatSuitsTheirType) {
  const std::map<std::string, double> most_allowed{
      {"f16", 4e-3}, {"bf16", 3e-2}, {"tf32", 8e-3}, {"f32", 1e-4}};
  std::string config = "[search]\nmax_trials = 4\n";
  for (const auto& [type, limit] : most_allowed) {
    config += fmt::format(R"toml(
[[layer]]
name = "conv_{0}"
plugin = "conv2d"
dtype = "{0}"
layout = "nhwc"
batch = 2
channels = 64
height = 14
width = 14
filters = 64
filter_size = 3
padding = 1
activation = "relu"
overlap = true

[[network]]
name = "{0}"
batch = 2
inputs = ["x"]
outputs = ["u", "y"]
steps = [
  {{ layer = "conv_{0}", inputs = {{ x = "x" }}, output = "t" }},
  {{ layer = "conv_{0}", inputs = {{ x = "t" }}, output = "u" }},
  {{ layer = "conv_{0}", inputs = {{ x = "u" }}, output = "v" }},
  {{ layer = "conv_{0}", inputs = {{ x = "v" }}, output = "y" }},
]
)toml",
                          type);
  }
  const Outcome tuned = tune(config);
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  for (const auto& [type, limit] : most_allowed) {
    const NetworkResult timeline = *Store(path("run"), Store::Access::read).find_result(type)->timeline;
    EXPECT_GT(timeline.error, 0) << type;
    EXPECT_LT(timeline.allowed_error, limit) << type;
  }
}

/// The runtime on the fake driver, with a network that was tuned on the host.
class NetworkRuntime : public Networks {
 protected:
  static constexpr runtime::Address kX = 1 << 24, kY = 2 << 24, kWorkspace = 3 << 24;

  runtime::Status set_up(const std::string& bytes) {
    return network.emplace().set_up(info, write("other.safetensors", bytes).c_str(), nullptr);
  }

  runtime::Status run(std::int64_t n, runtime::Address x = kX,
                      runtime::Address workspace = kWorkspace) const {
    driver->launches.clear();
    return network->run(n, {x, kY}, std::bit_cast<void*>(workspace), nullptr);
  }

  void open_driver() {
    void* fake = dlopen((build_dir() / "tests/fake_driver/libcuda.so.1").c_str(), RTLD_NOW);
    driver = reinterpret_cast<FakeDriver* (*)()>(dlsym(fake, "fake_driver"))();
    *driver = {};
  }

  void expect_calls();
  void expect_prefetches();
  void expect_weights_to_be_checked();

  FakeDriver* driver = nullptr;
  runtime::NetworkInfo info;
  std::optional<runtime::Network> network;
};

INSTANTIATE_TEST_SUITE_P(Host, NetworkRuntime, ::testing::Values(false));

void NetworkRuntime::expect_calls() {
  using enum runtime::Status;
  driver->log.clear();
  for (const std::int64_t n : {1, 3, 200}) {
    ASSERT_EQ(run(n), ok);
    const std::vector<FakeDriver::Launch>& launches = driver->launches;
    ASSERT_EQ(launches.size(), 4);
    EXPECT_THAT(transformed(launches, &FakeDriver::Launch::overlap), ElementsAre(false, false, true, true));
    EXPECT_EQ(launches[0].grid, (n + 1) / 2);
    EXPECT_EQ(launches[0].arguments[1], kX);
    EXPECT_EQ(launches[3].arguments[3], kY);
    const runtime::Address u = launches[2].arguments[1], v = launches[2].arguments[3];
    EXPECT_EQ(u, launches[1].arguments[3]);
    EXPECT_GE(std::min(u, v), kWorkspace);
    EXPECT_GE(std::max(u, v) - std::min(u, v), 64 * n);
    EXPECT_LE(std::max(u, v) + 64 * n, kWorkspace + network->workspace_size(n));
  }
  EXPECT_THAT(driver->log, ElementsAre()) << "a call allocated, copied or waited";

  const std::vector<std::tuple<std::int64_t, runtime::Address, runtime::Address, runtime::Status>> idle_calls{
      {0, 0, 0, ok},
      {-1, kX, kWorkspace, invalid_argument},
      {3, 0, kWorkspace, invalid_argument},
      {3, kX, 0, invalid_argument},
      {3, kY + 64, kWorkspace, invalid_argument},
      {3, kX, kY - 256, invalid_argument},
      {3, kX + 1, kWorkspace, misaligned},
      {INT64_MAX, kX, kWorkspace, unsupported_size}};
  for (const auto& [n, x, workspace, status] : idle_calls) {
    EXPECT_EQ(run(n, x, workspace), status) << n;
    EXPECT_TRUE(driver->launches.empty());
  }
}

void NetworkRuntime::expect_prefetches() {
  info.prefetches = true;
  info.schedules.front().entries.at(2).prefetched = 2;
  for (const int arch : {90, 80}) {
    driver->arch = arch;
    for (runtime::LayerInfo& layer : info.layers) layer.kernels.front().cubin.arch = arch;
    ASSERT_EQ(set_up(small_network::file_of()), runtime::Status::ok);
    ASSERT_EQ(run(1), runtime::Status::ok);
    const std::vector<FakeDriver::Launch>& launches = driver->launches;
    ASSERT_EQ(launches.size(), arch == 90 ? 5 : 4) << "only Hopper has the instructions";
    if (arch == 80) continue;
    EXPECT_EQ(launches[2].symbol, "prefetch_extents");
    EXPECT_TRUE(launches[2].overlap && launches[3].overlap);
    EXPECT_EQ(launches[2].arguments.at(0), launches[3].arguments.at(2));
  }
}

void NetworkRuntime::expect_weights_to_be_checked() {
  const auto refusal = [this](const std::string& bytes) -> std::string {
    return set_up(bytes) == runtime::Status::bad_weights ? runtime::last_weights_error() : "accepted";
  };
  std::vector<NamedTensor> tensors = small_network::weights();
  EXPECT_THAT(refusal(small_network::file_of(tensors).substr(0, 500)),
              HasSubstr("other.safetensors: it is cut short"));
  tensors.push_back({"deeper.w", DataType::u8, {1}, "w"});
  EXPECT_THAT(refusal(small_network::file_of(tensors)), HasSubstr("this network has no tensor 'deeper.w'"));
  tensors.resize(2);
  EXPECT_THAT(refusal(small_network::file_of(tensors)), HasSubstr("it has no tensor 'y.w'"));
  tensors[0].shape = {4, 16};
  EXPECT_THAT(refusal(small_network::file_of(tensors)),
              HasSubstr("is F32[4, 16], but this network takes F32[8, 8]"));
  EXPECT_EQ(network.emplace().set_up(info, path("none").c_str(), nullptr), runtime::Status::bad_weights);
  EXPECT_THAT(runtime::last_weights_error(), HasSubstr("No such file"));
}

TEST_P(Networks, AKernelThatIsWrongOnlyAtTheLargestLengthDoesNotWin) {
  tuned(small_network::with_length(/*reach=*/19), small_network::weights());
  const ProblemResult along = *find_in(results(), "along/tokens=4", &ProblemResult::name);
  EXPECT_THAT(along.finalists, ::testing::IsEmpty());
  ASSERT_EQ(along.failures.size(), 1);
  EXPECT_THAT(along.failures.front().example,
              HasSubstr("at n = 3 and tokens = 20, which `valid_when` allows"));
}

TEST_P(Networks, LongerCallsGetTheExactInputs) {
  std::string config = small_network::with_length();
  const std::string entry = "entry = \"sum_along<99>\"\n";
  config.replace(config.find(entry), entry.size(),
                 "entry = 'sum_along_but_twos'\n"
                 "exact_inputs = [{ name = 'twos', buffers = { x = { values = [2, 2] } } }]\n");
  tuned(config, small_network::weights());
  const ProblemResult along = *find_in(results(), "along/tokens=4", &ProblemResult::name);
  ASSERT_EQ(along.failures.size(), 1);
  EXPECT_THAT(along.failures.front().example, HasSubstr("at n = 3 and tokens = 17"));
}

TEST_P(NetworkRuntime, ItServesEveryLengthUpToItsLimit) {
  using enum runtime::Status;
  const ProblemResult last = tuned(small_network::with_length(), small_network::weights());
  ASSERT_TRUE(last.timeline) << last.error;
  EXPECT_EQ(last.name, "net/length=9");
  const Store store(path("run"), Store::Access::read);
  const std::vector<ProblemResult> all = results();
  info = runtime::decode<runtime::NetworkInfo>(
      runtime::encode(network_bundle({all.end() - 2, all.end()}, all, store).info));
  open_driver();
  ASSERT_EQ(set_up(small_network::file_of()), ok);
  const auto run_at = [this](runtime::Size size, runtime::Address c = kX - 4096) {
    driver->launches.clear();
    return network->run(size, {kX, c, kY, kY - 4096}, std::bit_cast<void*>(kWorkspace), nullptr);
  };
  for (const runtime::Size size : {runtime::Size(1, 1), {2, 9}, {5, 20}, {5, 13}}) {
    ASSERT_EQ(run_at(size), ok);
    const std::vector<FakeDriver::Launch>& launches = driver->launches;
    const std::int64_t tokens = size.n * size.length, blocks = (tokens + 3) / 4, few = (size.n + 3) / 4;
    EXPECT_THAT(transformed(launches, &FakeDriver::Launch::grid),
                ElementsAre(few, blocks, blocks, blocks, few));
    // d, t and u are all alive in the third step.
    std::vector<std::pair<runtime::Address, std::int64_t>> tensors{
        {launches[0].arguments[3], 32 * size.n},
        {launches[2].arguments[2], 32 * tokens},
        {launches[2].arguments[3], 32 * tokens},
        {kWorkspace + network->workspace_size(size), 0}};
    std::ranges::sort(tensors);
    EXPECT_GE(tensors.front().first, kWorkspace);
    EXPECT_EQ(tensors.back().second, 0);
    for (std::size_t i = 1; i < tensors.size(); ++i)
      EXPECT_LE(tensors[i - 1].first + tensors[i - 1].second, tensors[i].first);
  }
  EXPECT_EQ(run_at({2, 4}, kY + 256), ok);
  EXPECT_EQ(run_at({2, 5}, kY + 256), invalid_argument) << "y has grown into c";
  for (const auto& [length, status] :
       {std::pair{21, unsupported_size}, {0, unsupported_size}, {-1, invalid_argument}}) {
    EXPECT_EQ(run_at({2, length}), status);
    EXPECT_THAT(driver->launches, ::testing::IsEmpty());
  }

  const Outcome exported = tilesmith({"export", path("run"), "--out", path("lib")});
  ASSERT_EQ(exported.code, 0) << exported.err;
  const std::string header = *read_file(path("lib/include/lib.h"));
  EXPECT_THAT(header, HasSubstr("int64_t batch, int64_t length, const float* x"));
  EXPECT_THAT(header, HasSubstr("f32[batch, length, 2, 4]"));
  EXPECT_THAT(header, HasSubstr("length must be from 1 to 20"));
}

TEST_P(NetworkRuntime, ItServesAnyBatchAndChecksTheCallAndTheWeightsFirst) {
  tuned(small_network::layers("2, 8") + small_network::kNetwork + "batch = [1, 4]", small_network::weights());
  const Store store(path("run"), Store::Access::read);
  const std::vector<ProblemResult> all = results();
  ASSERT_TRUE(all.back().timeline);
  fs::remove(path("net.safetensors"));
  info = runtime::decode<runtime::NetworkInfo>(
      runtime::encode(network_bundle({all.end() - 2, all.end()}, all, store).info));
  EXPECT_EQ(info.schedules.size(), 2);

  open_driver();
  ASSERT_EQ(network.emplace().set_up(info, store.weights_file(all.back())->c_str(), nullptr),
            runtime::Status::ok);
  expect_calls();
  expect_weights_to_be_checked();
  std::vector<NamedTensor> retrained = small_network::weights(1, 0.25);
  std::ranges::reverse(retrained);
  EXPECT_EQ(set_up(small_network::file_of(retrained)), runtime::Status::ok);
  expect_prefetches();

  const Outcome bench =
      tilesmith({"bench", path("run"), "--only", "net/batch=4", "--benchmark_min_time=0.001"});
  EXPECT_EQ(bench.code, 0) << bench.err;
  EXPECT_THAT(bench.out, HasSubstr("net/batch=4"));
}

// ---- The race in place

NetworkProblem chain_of(std::size_t steps, const std::vector<std::vector<std::size_t>>& fused) {
  NetworkProblem network{.steps = std::vector<NetworkStep>(steps)};
  for (const std::vector<std::size_t>& replaces : fused) network.steps.push_back({.replaces = replaces});
  return network;
}

TEST(RaceInPlace, OverlappingFusedStepsAreChosenForTheirSum) {
  const NetworkProblem network = chain_of(8, {{0, 1}, {1, 2}, {2, 3}, {4, 6}, {5, 7}, {6, 7}});
  EXPECT_THAT(most_gainful(network, {{8, 2}, {9, 3}, {10, 2}, {11, 1}, {12, 1}, {13, 1.5}}),
              ElementsAre(8, 10, 11, 12));
}

TEST(RaceInPlace, PrefetchesStartWhereAStepOverlapsAndStayNearTheirLimit) {
  const std::vector<StepWeights> steps{{50, false}, {30, true},  {60, false}, {20, false}, {150, true},
                                       {900, true}, {100, true}, {5, true},   {0, true}};
  EXPECT_THAT(plan_prefetches(steps, 100), ElementsAre(0, 2, 0, 0, 1, 0, 1, 0, 0));
  EXPECT_THAT(plan_prefetches(steps, 0), ::testing::Each(0));
}

// Each gain is smaller than the noise of a lap, and the clock drifts by more than all of them together.
TEST(RaceInPlace, SmallGainsAreFoundInNoise) {
  constexpr std::size_t kSteps = 12;
  const NetworkProblem network = chain_of(kSteps, {{0, 1}, {2, 3}});
  NetworkOptions options{.fused = {kSteps, kSteps + 1}};
  for (std::size_t step = 0; step < kSteps + 2; ++step) {
    options.layer_of.push_back(step);
    options.layers.push_back({{step < kSteps ? 20.0 : 40.0, true}, {step < kSteps ? 20.3 : 41.0, true}});
  }
  const auto time_us = [&](const NetworkChoice& choice) {
    double sum = 0;
    for (const std::size_t step : network.running_order(choice.fused)) {
      sum += step < kSteps ? 15 : step == kSteps ? 27 : 33;
      if (choice.kernels[step] == 1) sum += step % 2 == 1 ? -1 : 1;
      if (!choice.overlaps[step]) sum += step == 7 ? -1 : 1;
    }
    return sum;
  };
  ChainModel model(network, options, 1);
  std::mt19937 random;
  for (int number = 0; number < 8; ++number) {
    std::vector<NetworkChoice> round(32);
    std::ranges::generate(round, [&] { return model.propose(); });
    model.observe(round, transformed(round, [&](const NetworkChoice& choice) {
                    return time_us(choice) + std::normal_distribution(20.0 * number, 1.2)(random);
                  }));
  }
  EXPECT_THAT(model.best().fused, ElementsAre(kSteps));
  EXPECT_LE(time_us(model.best()), time_us(NetworkChoice::first(options)) - 8) << "9 can be gained";
}

}  // namespace
}  // namespace tilesmith::test
