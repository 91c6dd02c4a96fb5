#include "search/gpu/vendor_choice.hpp"
#include "tests/plugins/gpu_sweep.hpp"

namespace tilesmith::test {
namespace {

TEST_F(GpuSweep, GemmIsRightOnRandomProblems) {
  sweep("gemm");
}

TEST_F(GpuSweep, HopperGemmIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("gemm", true);
}

// With no loop left, only the kernel's zeros keep ptxas from mixing up the two slabs.
TEST_F(GpuSweep, E4m3IsRightInASingleStep) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  const auto item = draw(
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'e4m3'\nm = 300\nn = 16\nk = 256\nfamilies = "
      "['wgmma']\n"
      "params = { BLOCK_M = 256, BLOCK_K = 256 }\n",
      [](const std::string& family) { return family == "wgmma"; });
  EXPECT_THAT(verify(*item, 300), ElementsAre("wgmma"));
}

// The compiler gets a packet's place in the filter wrong unless the kernel hides where its index comes from.
TEST_F(GpuSweep, PacketsAlongAFiltersRowAreRight) {
  const auto item = draw(
      "[[layer]]\nname = 'c'\nplugin = 'conv2d'\ndtype = 'tf32'\nbatch = 8\nchannels = 11\nheight = "
      "32\nwidth = 32\n"
      "filters = 9\nfilter_size = 16\nstride = 16\nfamilies = ['mma']\n"
      "params = { BLOCK_M = 32, BLOCK_N = 16, BLOCK_K = 32, WARPS_M = 1, STAGES = 4, VECTOR = 4 }\n",
      [](const std::string& family) { return family == "mma"; });
  EXPECT_THAT(verify(*item, 8), ElementsAre("mma"));
}

TEST_F(GpuSweep, Conv2dIsRightOnRandomProblems) {
  sweep("conv2d");
}

TEST_F(GpuSweep, HopperConv2dIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("conv2d", true);
}

TEST_F(GpuSweep, HopperMlpIsRightOnRandomProblems) {
  if (info_.arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  sweep("mlp", true);
}

TEST_F(GpuSweep, MlpIsRightOnRandomProblems) {
  sweep("mlp");
}

TEST_F(GpuSweep, PoolIsRightOnRandomProblems) {
  sweep("pool");
}

TEST_F(GpuSweep, NormIsRightOnRandomProblems) {
  sweep("norm");
}

TEST_F(GpuSweep, PointwiseIsRightOnRandomProblems) {
  sweep("pointwise");
}

TEST_F(GpuSweep, ASampleIsCleanUnderMemcheck) {
  expect_clean_under("memcheck");
}

TEST_F(GpuSweep, ASampleIsCleanUnderRacecheck) {
  expect_clean_under("racecheck");
}

TEST_F(GpuSweep, ExtremeSizesGetARightKernel) {
  const std::string tall = "m = 70000\nn = 33000\nk = 9",
                    deep = "m = 2200000\nn = 3\nk = 1001";  // Over 2^31 in C, in A.
  const std::vector<std::pair<std::string, std::string>> layers{
      {"gemm", "m = 1\nn = 1\nk = 1"},
      {"gemm", "m = 3\nn = 5\nk = 7\nbatch_count = 70000"},
      {"gemm", "m = 5\nn = 5\nk = 70001"},
      {"gemm", "m = 3\nn = 2200000\nk = 1000"},  // And in B.
      {"gemm", "m = 70000\nn = 33001\nk = 16"},
      {"gemm", tall},
      {"gemm", tall + "\nweight_dtype = 'int4'"},
      {"gemm", deep + "\nweight_dtype = 'int4'\ngroup_size = 32"},
      {"gemm", "m = 3\nn = 2200000\nk = 1024\nweight_dtype = 'int8'\ngroup_size = 128"},
      {"gemm", deep},
      {"gemm", deep + "\nlayout = 'tn'"},
      {"mlp", "batch = 1\nwidths = [1, 1]"},
      {"mlp", "batch = 70000\nwidths = [33, 17, 3]"},
      {"mlp", "batch = 3\nwidths = [5000, 70000, 3]"},
      {"mlp", "batch = 67200000\nwidths = [33, 9, 33]"},
      {"conv2d", "batch = 1\nchannels = 1\nheight = 1\nwidth = 1\nfilters = 1\nfilter_size = 1"},
      {"conv2d",
       "batch = 70000\nchannels = 32\nheight = 31\nwidth = 32\nfilters = 32\ngroups = 32\nfilter_size = "
       "1\nlayout = 'nhwc'"},
      {"conv2d", "batch = 70000\nchannels = 2\nheight = 127\nwidth = 127\nfilters = 2\nfilter_size = 2"},
      {"conv2d", "batch = 70000\nchannels = 3\nheight = 7\nwidth = 7\nfilters = 5\nfilter_size = 3"},
      {"conv2d",
       "batch = 70000\nchannels = 2\nheight = 127\nwidth = 127\nfilters = 2\nfilter_size = 2\nlayout = "
       "'nhwc'"},
      {"conv2d",
       "batch = 1\nchannels = 2\nheight = 33001\nwidth = 33001\nfilters = 2\nfilter_size = 2\nlayout = "
       "'nchw'"}};
  std::vector<std::unique_ptr<Case>> cases;
  cases.reserve(layers.size());
  for (const auto& [plugin, keys] : layers) {
    cases.push_back(
        draw(fmt::format("[[layer]]\nname = 'extreme'\ndtype = 'f16'\nplugin = '{}'\n{}\n", plugin, keys),
             [](const std::string& /*family*/) { return true; }));
  }
  int too_large = 0;
  for (const auto& item : cases) {
    const Description& first = item->problem.families.front();
    const double bytes = first.workload(item->reference_values, first.size, CacheMode::warm).device_bytes();
    if (bytes > 0.9 * static_cast<double>(info_.memory_bytes)) {
      ++too_large;
    } else {
      EXPECT_THAT(verify(*item, first.size), ::testing::Contains("naive")) << item->config;
    }
  }
  if (too_large > 0) GTEST_SKIP() << too_large << " of the problems do not fit this GPU";
}

// This also shows that the references mean what cuBLASLt and cuDNN mean.
TEST_F(GpuSweep, BaselinesAgreeWithTheReferences) {
  for (const char* plugin : {"gemm", "mlp", "conv2d"}) {
    std::vector<std::unique_ptr<Case>> cases(sweep_setting("TILESMITH_SWEEP_PROBLEMS", 200) / 10 + 1);
    for (auto& item : cases) {
      std::string config = random_layer(plugin, random_);
      while (config.find("weight_dtype") != std::string::npos) config = random_layer(plugin, random_);
      // cuBLASLt has e4m3 in one layout, for sizes in multiples of 16.
      if (const std::size_t shape = config.find("layout"); config.find("e4m3") != std::string::npos)
        config = config.substr(0, shape) + "m = 48\nn = 80\nk = 272\n";
      item = draw(config, [](const std::string& family) { return family == "naive"; });
    }
    for (const auto& item : cases) {
      const PluginProblem& layer = *item->problem.layer;
      load(*item, item->problem.families.front().size);
      try {
        choose_vendor_algorithms(*device_, {layer.file.string(), layer.baselines.front(), layer.keys, {}});
      } catch (const CandidateFault& fault) {
        ADD_FAILURE() << fault.what() << "\n" << item->config;
      }
    }
  }
}

}  // namespace
}  // namespace tilesmith::test
