#include <fmt/format.h>

#include "search/gpu/build.hpp"
#include "search/space/space.hpp"
#include "tests/support/random_layers.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Families : public Sandbox {
 protected:
  /// With no cache, so that this shows what the NVRTC at hand does.
  void expect_every_family_compiles(const std::string& arch) {
    const std::map<std::string, std::string> sizes{
        {"gemm", "m = 301\nn = 203\nk = 160\n"},
        {"mlp", "batch = 301\nwidths = [70, 48, 10]\n"},
        {"conv2d",
         "batch = 3\nchannels = 8\nheight = 21\nwidth = 19\nfilters = 24\nfilter_size = 3\npadding = 1\npool "
         "= 2\n"}};
    std::string config;
    for (const auto& [plugin, keys] : sizes) {
      config += fmt::format(
          "[[layer]]\nname = '{0}'\nplugin = '{0}'\n{1}bias = true\nactivation = 'gelu'\n"
          "sweep = {{ dtype = [{2}] }}\n",
          plugin, keys, sample_size("'f32', 'tf32', 'f16', 'bf16'", "'f16'"));
    }
    config +=
        "[[layer]]\nname = 'gemm/deep'\nplugin = 'gemm'\nm = 3\nn = 72\nk = 2000\n"
        "residual = true\nweights = true\noverlap = true\n"
        "sweep = { dtype = ['f32', 'f16', 'e4m3'], layout = ['nt', 'tn'] }\n"
        "[[layer]]\nname = 'gemm/nn'\nplugin = 'gemm'\ndtype = 'tf32'\nlayout = 'nn'\nm = 301\nn = 204\nk = "
        "160\n"
        "residual = true\nfamilies = ['naive', 'swapped']\n";
    config +=
        "[[layer]]\nname = 'gemm/int4'\nplugin = 'gemm'\ndtype = 'bf16'\nm = 3\nn = 72\nk = 500\n"
        "weight_dtype = 'int4'\ngroup_size = 32\ng_idx = true\nresidual = true\n";
    config +=
        "[[layer]]\nname = 'conv2d/last'\nplugin = 'conv2d'\ndtype = 'f16'\nlayout = 'nhwc'\nbatch = "
        "3\nchannels = 16\n"
        "height = 21\nwidth = 19\nfilters = 16\nfilter_size = 3\nsweep = { groups = [1, 16] }\n"
        "overlap = true\nepilogue = 'gelu(acc * s + c) * r + i - o'\n"
        "operands = { s = 'scalar', c = 'channel', r = 'row', i = 'image_channel', o = 'output' }\n"
        "[[layer]]\nname = 'conv2d/stem'\nplugin = 'conv2d'\ndtype = 'bf16'\nbatch = 3\nchannels = 8\nheight "
        "= 21\n"
        "width = 19\nfilters = 16\nfilter_size = 3\npool = { size = 3, stride = 2, padding = 1 }\n"
        "[[layer]]\nname = 'conv2d/first'\nplugin = 'conv2d'\ndtype = 'f16'\nlayout = 'nhwc'\nbatch = 3\n"
        "input_layout = 'nchw'\nchannels = 3\nheight = 21\nwidth = 20\nfilters = 16\nfilter_size = 3\n"
        "stride = 2\npool = { size = 3, stride = 2 }\nfamilies = ['naive', 'patch_sliding']\n"
        "[[layer]]\nname = 'conv2d/product'\nplugin = 'conv2d'\ndtype = 'f16'\nbatch = 3\nchannels = 5\n"
        "height = 12\nwidth = 14\nfilters = 50\nfilter_size = 1\nbias = true\nresidual = true\n"
        "families = ['naive', 'wgmma']\n"
        "[[layer]]\nname = 'conv2d/patches'\nplugin = 'conv2d'\ndtype = 'f16'\nlayout = 'nhwc'\nbatch = 3\n"
        "input_layout = 'nchw'\nchannels = 3\nheight = 28\nwidth = 42\nfilters = 50\nfilter_size = 14\n"
        "stride = 14\nfamilies = ['naive', 'unfolded']\n"
        "[[layer]]\nname = 'mlp/few'\nplugin = 'mlp'\ndtype = 'f16'\nbatch = 5\nwidths = [72, 48, 10]\n"
        "residual = true\noverlap = true\n";
    const Outcome outcome = tilesmith({"check", write("c.toml", config), "--arch", arch, "--compile", "1",
                                       "--json", "--cache-dir", path("cache")});
    ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;

    std::set<std::string> compiled;
    const Json checked = outcome.json()["problems"];
    for (const Json& problem : checked) {
      const std::string name = problem["name"];
      for (const Json& family : problem["families"]) {
        const bool is_offered = !needs_hopper(family["name"]) || arch == "sm_90a";
        EXPECT_EQ(family["compiles"].size(), is_offered ? 1 : 0) << name << " " << family["name"];
        compiled.insert(name.substr(0, name.find('/') + 1) + family["name"].get<std::string>());
      }
      EXPECT_EQ(problem["compile_failed"], 0) << name;
    }
    const Json plugins = tilesmith({"plugins", "--json"}).json()["plugins"];
    for (const Json& plugin : plugins) {
      if (!sizes.contains(plugin["name"].get<std::string>())) continue;  // It has a test of its own.
      for (const Json& family : plugin["families"]) {
        EXPECT_THAT(compiled, ::testing::Contains(plugin["name"].get<std::string>() + "/" +
                                                  family["name"].get<std::string>()));
      }
    }
  }
};

TEST_F(Families, AllCompileForSm80) {
  expect_every_family_compiles("sm_80");
}

TEST_F(Families, AllCompileForSm90a) {
  expect_every_family_compiles("sm_90a");
}

TEST_F(Families, EveryProblemHasAPortableKernelAndItsStartsAreInItsSpace) {
  Random random(1);
  constexpr int kLayers = sample_size(180, 9);
  for (int i = 0; i < kLayers; ++i) {
    const bool on_hopper = i >= kLayers / 3;
    const std::string config = random_layer(std::array{"gemm", "mlp", "conv2d"}.at(i % 3), random);
    const Problem problem = problems(config, on_hopper ? "sm_90a" : "sm_80").front();
    const Description& naive = *problem.find_family("naive");
    for (const std::int64_t size : {1, 70'000, 20'000'000}) {
      EXPECT_TRUE(naive.is_valid_at(naive.portable.value(), size)) << config;
      EXPECT_NO_THROW(make_build(naive, *naive.portable, size, typical_device("sm_75"))) << config;
    }
    const Space space(problem);
    EXPECT_EQ(
        std::ranges::count_if(problem.families, [](auto& family) { return family.fallback.has_value(); }),
        config.find("weight_dtype") == std::string::npos || problem.find_family("quantised_mma") != nullptr
            ? 1
            : 0)
        << config;
    for (const Description& family : problem.families) {
      if (family.fallback) {
        EXPECT_FALSE(needs_hopper(family.name));
        EXPECT_TRUE(family.is_valid_at(*family.fallback, family.size)) << config;
        const Build build = make_build(family, *family.fallback, family.size, typical_device("sm_90a"));
        for (const Launch& launch : build.plan.launches) EXPECT_LE(launch.shared_memory, 99 << 10) << config;
      }
      if (needs_hopper(family.name) && !on_hopper) continue;
      for (const Assignment& start : family.start)
        EXPECT_TRUE(space.locate(make_candidate(family, start)))
            << make_candidate(family, start).text() << "\n"
            << config;
    }
  }
}

TEST_F(Families, Sm80GetsTensorCoresForTheSuiteAndIsToldWhatNeedsHopper) {
  for (const char* suite : {"benchmarks/suite/conv2d.toml", "benchmarks/suite/mlp.toml"}) {
    const Json checked =
        tilesmith({"check", source_path(suite), "--arch", "sm_80", "--json"}).json()["problems"];
    ASSERT_GT(checked.size(), 5);
    for (const Json& problem : checked) {
      double on_mma = 0;
      for (const Json& family : problem["families"]) {
        if (family["name"] == "mma" || family["name"] == "mma_chain")
          on_mma += family["candidates"].get<double>();
        if (!needs_hopper(family["name"])) continue;
        EXPECT_EQ(family["candidates"], 0);
        EXPECT_THAT(family.dump(), HasSubstr("Hopper"));
      }
      const bool has_short_f32_sums = problem["name"] == "fashion1-f32";
      EXPECT_EQ(on_mma == 0, has_short_f32_sums) << problem["name"];
    }
  }
}

TEST_F(Families, F32UsesTensorCoresUnlessAKeySaysNotTo) {
  const std::map<std::string, std::set<std::string>> on_tensor_cores{
      {"plugin = 'gemm'\nm = 64\nn = 64\nk = 4096",
       {"mma", "mma_split_k", "skinny", "repacked", "wgmma_split_k"}},
      {"plugin = 'mlp'\nbatch = 64\nwidths = [64, 64, 8]", {"mma_chain", "wgmma_chain"}},
      {"plugin = 'conv2d'\nbatch = 2\nchannels = 32\nheight = 8\nwidth = 8\nfilters = 32\nfilter_size = 3",
       {"mma", "halo"}}};
  for (const auto& [keys, expected] : on_tensor_cores) {
    const std::string config = "[[layer]]\nname = 'f32'\n" + keys;
    const Problem with = problems(config).front(),
                  without = problems(config + "\nf32_on_tensor_cores = false").front();
    std::set<std::string> added;
    for (const Description& family : with.families) {
      if (without.find_family(family.name) == nullptr) added.insert(family.name);
    }
    EXPECT_EQ(added, expected);
    EXPECT_EQ(with.families.front().precision, "tf32x3");
    EXPECT_EQ(without.families.front().precision, "f32");
  }
}

TEST_F(Families, F32SumsOfUnder64TermsStayOffTensorCores) {
  for (const int terms : {63, 64}) {
    for (const char* keys :
         {"plugin = 'gemm'\nm = 99\nn = 99\nk = {}", "plugin = 'mlp'\nbatch = 99\nwidths = [99, {}, 8]",
          "plugin = 'conv2d'\nbatch = 1\nchannels = {}\nheight = 8\nwidth = 8\nfilters = 8\nfilter_size = "
          "1"}) {
      const Problem problem =
          problems("[[layer]]\nname = 'f32'\n" + fmt::format(fmt::runtime(keys), terms)).front();
      const auto is_on_mma = [](const Description& family) { return family.name.starts_with("mma"); };
      EXPECT_EQ(std::ranges::any_of(problem.families, is_on_mma), terms == 64) << keys;
    }
  }
}

TEST_F(Families, ImpossibleLayersAreRefusedAtTheirKey) {
  const std::string conv =
      "[[layer]]\nname = 'c'\nplugin = 'conv2d'\nbatch = 1\nchannels = 4\nheight = 8\nwidth = 8\nfilters = "
      "4\n";
  const std::string gemm = "[[layer]]\nname = 'g'\nplugin = 'gemm'\nm = 1\nn = 8\nk = 8\n",
                    int8 = gemm + "weight_dtype = 'int8'\n";
  const std::map<std::string, std::string> cases{
      {gemm + "group_size = 32", ":7: group_size: "},
      {int8 + "dtype = 'e4m3'", ":8: dtype: "},
      {int8 + "layout = 'nn'", ":8: layout: "},
      {int8 + "batch_count = 2", ":8: batch_count: "},
      {int8 + "weight_layout = 'awq'", ":8: weight_layout: "},
      {int8 + "weight_layout = 'gptq'\nzero_points = 'floating'", ":9: zero_points: "},
      {conv + "filter_size = 9", ":9: filter_size: "},
      {conv + "filter_size = [1, 2, 3]", ":9: filter_size: "},
      {conv + "filter_size = 3\ngroups = 3", ":10: groups: "},
      {conv + "filter_size = 3\nstride = 0", ":10: stride: "},
      {conv + "filter_size = 3\npool = 7", ":10: pool: "},
      {conv + "filter_size = 3\npool = { size = 2, strid = 1 }", ":10: pool: "},
      {"[[layer]]\nname = 'm'\nplugin = 'mlp'\nbatch = 1\nwidths = [4]", ":5: widths: "}};
  for (const auto& item : cases)
    EXPECT_THAT(input_error([&] { problems(item.first); }), HasSubstr(item.second));
}

}  // namespace
}  // namespace tilesmith::test
