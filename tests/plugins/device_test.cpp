#include <fmt/format.h>

#include "core/config/config.hpp"
#include "search/gpu/build.hpp"
#include "search/space/space.hpp"
#include "search/strategies/registry.hpp"
#include "tests/support/random_layers.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class PluginsSeeTheDevice : public OnTestDevice {
 protected:
  void use_plugin(const std::string& kind) {
    variables["TILESMITH_PLUGIN_PATH"] = build_dir() / "tests/plugins" / kind;
  }

  Problem problem_on(const DeviceInfo& device, const std::string& config) const {
    static const Catalog catalog(real_environment().plugin_dirs);
    return Config(write("config.toml", config), StrategyRegistry().names()).problems(catalog, device).front();
  }

  static DeviceInfo hopper_with(int sms, std::int64_t shared_kb) {
    DeviceInfo device = typical_device();
    device.sms = sms;
    device.shared_per_block = shared_kb << 10;
    device.shared_per_sm = (shared_kb + 1) << 10;
    return device;
  }

  /// Its plugin's parameter GPU spells out the device: architecture, SMs, KB for an SM and a block, and MB of
  /// L2.
  const std::string twice_ = "[[layer]]\nname = 't'\nplugin = 'twice'\nn = 100\n";
  static std::string only(const std::string& gpu) { return "params = { GPU = ['" + gpu + "'] }\n"; }
};

TEST_F(PluginsSeeTheDevice, ButOneOfAbi10GetsOnlyItsOwnKeys) {
  use_plugin("abi_1_0");
  const Outcome outcome = tune(twice_);
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2);
  EXPECT_FALSE(outcome.problem()["best"]["params"].contains("GPU"));
}

TEST_F(PluginsSeeTheDevice, CheckAndPluginsGiveATypicalOne) {
  use_plugin("device");
  const std::string config = write("c.toml", twice_ + only("sm80_108_164_163_40"));
  EXPECT_EQ(tilesmith({"check", config, "--arch", "sm_80"}).code, 0);
  EXPECT_THAT(tilesmith({"check", config}).err, HasSubstr("sm90_132_228_227_50"));
  EXPECT_THAT(tilesmith({"plugins", "--json"}).out, HasSubstr("sm90_132_228_227_50"));
}

TEST_F(PluginsSeeTheDevice, AConfigMayNameWhatOnlyTheRealGpuIsOffered) {
  use_plugin("device");
  variables["TILESMITH_TEST_SMS"] = "114";
  const Outcome outcome = tune(twice_ + only("sm90_114_228_227_50"));
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem()["best"]["params"]["GPU"], "sm90_114_228_227_50");
  const Outcome profiled = tilesmith({"profile", path("config.toml")});
  EXPECT_NE(profiled.code, 2) << profiled.err;
  EXPECT_EQ(tune(twice_ + only("sm90_132_228_227_50")).code, 2);
}

TEST_F(PluginsSeeTheDevice, AReplayAndAPinnedWinnerKeepTheGpuOfTheirRun) {
  use_plugin("device");
  variables["TILESMITH_TEST_SMS"] = "114";
  ASSERT_EQ(tune(twice_).code, 0);
  variables["TILESMITH_TEST_SMS"] = "78";
  const auto winner = [&](std::vector<std::string> arguments, const std::string& out) {
    arguments.insert(arguments.end(), {"--out", path(out), "--json"});
    const Outcome outcome = tilesmith(arguments);
    return outcome.code == 0 ? outcome.problem()["best"]["params"]["GPU"] : Json(outcome.err);
  };
  EXPECT_EQ(winner({"tune", path("config.toml"), "--replay", path("run/recording.t4.json")}, "replay"),
            "sm90_114_228_227_50");
  EXPECT_EQ(winner({"tune", path("run/best.toml")}, "again"), "sm90_114_228_227_50");
  EXPECT_EQ(tilesmith({"check", path("again/best.toml")}).code, 0);

  const std::string pinned = twice_ + only("sm90_132_228_227_50") + "[layer.result]\ntime_us = 1\n";
  EXPECT_EQ(winner({"tune", write("unsaid.toml", pinned)}, "unsaid"), "sm90_132_228_227_50");
  const Outcome broken = tune(pinned + "described_for = { arch = 90, sms = 0 }\n");
  EXPECT_EQ(broken.code, 2);
  EXPECT_THAT(broken.err, HasSubstr("sms"));
}

TEST_F(PluginsSeeTheDevice, StartCandidatesFitIt) {
  const std::vector<DeviceInfo> devices = {typical_device("sm_80"), typical_device("sm_86"),
                                           hopper_with(114, 227), hopper_with(16, 99)};
  Random random(2);
  for (std::size_t i = 0; i < sample_size(120U, 12U); ++i) {
    const DeviceInfo& device = devices[i % devices.size()];
    const std::string config = random_layer(std::array{"gemm", "mlp", "conv2d"}.at(i % 3), random);
    const Problem problem = problem_on(device, config);
    const Space space(problem);
    for (const Description& family : problem.families) {
      if (needs_hopper(family.name) && device.arch != 90) continue;
      for (const Assignment& start : family.start) {
        const Candidate candidate = make_candidate(family, start);
        EXPECT_TRUE(space.locate(candidate)) << candidate.text() << " on " << device.sms << " SMs\n"
                                             << config;
      }
    }
  }
}

TEST_F(PluginsSeeTheDevice, EachRankingFollowsItsSmsAndSharedMemory) {
  const std::string conv =
      "plugin = 'conv2d'\nbatch = 8\nheight = 56\nwidth = 56\nfilters = 64\nfilter_size = 3\n";
  const std::string gemm = "plugin = 'gemm'\nm = 1536\nn = 2816\nk = 4096\n";
  const std::string mlp = "plugin = 'mlp'\nbatch = 8400\nwidths = [256, 256, 128, 16]\n";
  const std::map<std::string, std::string> layers{
      {"wgmma", gemm},
      {"mma", gemm},
      {"throughput", mlp},
      {"wgmma_chain", mlp},
      {"latency", "plugin = 'mlp'\nbatch = 1000\nwidths = [256, 256, 256, 16]\n"},
      {"halo", conv + "channels = 64"},
      {"patch_wgmma", conv + "channels = 16"},
      {"direct", conv + "channels = 4"},
      {"tiled", conv + "channels = 4"},
      {"depthwise", conv + "channels = 64\ngroups = 64\nlayout = 'nhwc'"}};
  const auto starts = [&](const std::string& family, const DeviceInfo& device) {
    const Problem problem = problem_on(device, "[[layer]]\nname = 'l'\ndtype = 'f16'\n" + layers.at(family));
    return Json::parse(problem.find_family(family)->definition)["start"];
  };
  for (const auto& [family, layer] : layers)
    EXPECT_NE(starts(family, hopper_with(60, 227)), starts(family, typical_device())) << family;
  for (const char* family : {"wgmma", "mma", "throughput", "halo"})
    EXPECT_NE(starts(family, hopper_with(132, 99)), starts(family, typical_device())) << family;
}

}  // namespace
}  // namespace tilesmith::test
