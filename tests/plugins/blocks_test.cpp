#include "search/gpu/build.hpp"
#include "search/space/space.hpp"
#include "tests/plugins/random_blocks.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using Blocks = Sandbox;

std::string block_layer(const std::string& name, const std::string& plugin, const std::string& keys) {
  return fmt::format("[[layer]]\nname = '{}'\nplugin = '{}'\nbatch = 3\n{}\n", name, plugin, keys);
}

TEST_F(Blocks, EveryFamilyCompiles) {
  const std::string images = "channels = 24\nheight = 9\nwidth = 11\nfilter_size = 3\noverlap = true\n";
  const std::string config = write(
      "c.toml",
      block_layer("plain", "inverted_residual",
                  images + "hidden = 72\nfilters = 24\nresidual = true\nfamilies = ['fused']") +
          block_layer("gated", "inverted_residual",
                      images + "expand = false\nfilters = 40\nstride = 2\nsqueeze = 6\ndtype = 'bf16'") +
          block_layer("stem", "inverted_residual",
                      "channels = 3\nheight = 18\nwidth = 22\nfilter_size = 3\nhidden = 16\nfilters = 8\n"
                      "stem_size = 3\nstem_stride = 2\ninput_layout = 'nchw'") +
          block_layer("patches", "patch_norm",
                      "channels = 3\nheight = 9\nwidth = 12\npatch_size = 4\nfilters = 24") +
          block_layer("gates", "squeeze_excite", "channels = 24\nheight = 9\nwidth = 12\nsqueeze = 6") +
          block_layer("norm", "depthwise_norm", images) +
          block_layer("turned", "norm_linear",
                      "channels = 72\nfilters = 48\nrotated = 32\nhead_size = 16\nkeep_norm = true") +
          block_layer("pair", "linear_pair",
                      "channels = 24\nhidden = 200\nfilters = 40\nskip = true\nkeep_hidden = true\nscale = "
                      "true\nresidual = true\nnorm = true"));
  for (const auto& [arch, families] : {std::pair{"sm_90a", 19}, {"sm_80", 16}}) {
    const Outcome outcome = tilesmith(
        {"check", config, "--arch", arch, "--compile", "1", "--json", "--cache-dir", path("cache")});
    ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
    EXPECT_EQ(outcome.compiled(), families) << outcome.out;
  }
}

// The cost model and the description work out each layout apart, from one template.
TEST_F(Blocks, StartsAreInTheirSpaceAndFitTheDevice) {
  Random random(1);
  std::set<std::string> seen;
  for (int i = 0; i < 32; ++i) {  // Fewer would miss some families.
    const std::string config = random_block(
        std::array{"inverted_residual", "depthwise_norm", "linear_pair", "norm_linear"}.at(i % 4), random);
    const Problem problem = problems(config, "sm_90a").front();
    const Space space(problem);
    for (const Description& family : problem.families) {
      for (const Assignment& start : family.start) {
        EXPECT_TRUE(space.locate(make_candidate(family, start)))
            << make_candidate(family, start).text() << "\n"
            << config;
        EXPECT_NO_THROW(make_build(family, start, family.size, typical_device("sm_90a"))) << config;
        seen.insert(family.name);
      }
    }
  }
  EXPECT_THAT(seen, ElementsAre("folded", "fused", "gated", "gated_strips", "naive", "skinny", "streamed",
                                "strips", "wgmma", "whole"));
}

TEST_F(Blocks, SizesThatNoFusedKernelFitsStillRun) {
  const std::string images = "height = 12\nwidth = 12\n";
  for (const std::string& config :
       {block_layer("b", "inverted_residual",
                    images + "channels = 12\nhidden = 48\nfilters = 16\nfilter_size = 3"),
        block_layer("b", "inverted_residual",
                    images + "channels = 16\nfilters = 16\nfilter_size = 3\nstride = 3"),
        block_layer("b", "depthwise_norm", images + "channels = 32\nfilter_size = 9"),
        block_layer("b", "linear_pair", "channels = 384\nhidden = 1536\nfilters = 384")}) {
    const Problem problem = problems(config, "sm_90a").front();
    ASSERT_EQ(problem.families.size(), 1) << config;
    EXPECT_TRUE(problem.families.front().portable) << config;
  }
}

TEST_F(Blocks, ImpossibleBlocksAreRefusedAtTheirKey) {
  const std::string images = "height = 8\nwidth = 8\nfilter_size = 3\n",
                    block = images + "channels = 16\nfilters = 16\n";
  const std::vector<std::array<std::string, 3>> cases{
      {"inverted_residual", block + "stride = 2\nresidual = true", ":11: residual: "},
      {"inverted_residual", block + "expand = false\nhidden = 32", ":11: hidden: "},
      {"inverted_residual", block + "padding = 3", ":10: padding: "},
      {"inverted_residual", block + "padding = [1, 1, 1]", ":10: padding: "},
      {"inverted_residual", block + "squeeze_activation = 'relu'", ":10: squeeze_activation: "},
      {"inverted_residual", block + "stem_stride = 2", ":10: stem_stride: "},
      {"inverted_residual", block + "input_layout = 'nchw'", ":10: input_layout: "},
      {"inverted_residual", block + "stem_size = 3\nresidual = true", ":11: residual: "},
      {"inverted_residual", block + "stem_size = 3\nexpand = false", ":10: stem_size: "},
      {"inverted_residual", block + "stem_size = 3\nstem_padding = 3", ":11: stem_padding: "},
      {"linear_pair", "channels = 8\nhidden = 32\nfilters = 8\nnorm = true", ":8: norm: "},
      {"patch_norm", "channels = 3\nheight = 8\nwidth = 3\nfilters = 16\npatch_size = 4", ":9: patch_size: "},
      {"depthwise_norm", images + "channels = 8", ":8: channels: "},
      {"depthwise_norm", images + "channels = 16\nepsilon = 0.0", ":9: epsilon: "},
      {"linear_pair", "channels = 8\nhidden = 32\nfilters = 8\ndtype = 'f32'", ":8: dtype: "}};
  for (const auto& item : cases)
    EXPECT_THAT(input_error([&] { problems(block_layer("b", item[0], item[1])); }), HasSubstr(item[2]));
}

}  // namespace
}  // namespace tilesmith::test
