#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/lists.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Epilogues : public Sandbox {
 protected:
  static std::string layer(const std::string& plugin, const std::string& keys) {
    const std::map<std::string, std::string> sizes{
        {"gemm", "m = 5\nn = 8\nk = 64\nbatch_count = 2\n"},
        {"mlp", "batch = 5\nwidths = [8, 16, 8]\nbias = true\nactivation = 'relu'\n"},
        {"conv2d", "batch = 2\nchannels = 4\nheight = 3\nwidth = 5\nfilters = 8\nfilter_size = 1\n"}};
    return fmt::format("[[layer]]\nname = 'l'\nplugin = '{}'\n{}{}\n", plugin, sizes.at(plugin), keys);
  }

  Description naive(const std::string& plugin, const std::string& keys) {
    return *problems(layer(plugin, keys)).front().find_family("naive");
  }

  Workload workload(const std::string& keys) {
    const Description family = naive("gemm", keys);
    return family.workload(family.first_values(), family.size, CacheMode::warm);
  }

  static std::vector<std::string> buffers_of(const Description& family) {
    return transformed(family.shared_buffers(), [](const Buffer& buffer) {
      return fmt::format("{} {}{}{}", buffer.name, name_of(buffer.type), buffer.shape,
                         buffer.weights ? " weights" : "");
    });
  }
};

TEST_F(Epilogues, OperandsComeBeforeTheOutputAndCountAsBytes) {
  const std::string keys =
      "dtype = 'f16'\nepilogue = 'acc * s + bias + r + i + o'\noperands = { s = { kind = 'scalar', dtype = "
      "'f32' }, "
      "bias = 'channel', r = 'row', i = 'image_channel', o = 'output' }";
  const Description conv = naive("conv2d", keys);
  EXPECT_THAT(buffers_of(conv), ElementsAre("x f16[2, 4, 3, 5]", "w f16[8, 4, 1, 1] weights",
                                            "s f32[1] weights", "bias f16[8] weights", "r f16[2, 3, 5]",
                                            "i f16[2, 8]", "o f16[2, 8, 3, 5]", "y f16[2, 8, 3, 5]"));
  EXPECT_EQ(conv.bytes, naive("conv2d", "dtype = 'f16'").bytes + 4 + 2 * (8 + 30 + 16 + 240));
  EXPECT_THAT(buffers_of(naive("gemm", "bias = true\nresidual = true\nweights = true")),
              ElementsAre("a f32[2, 5, 64]", "b f32[2, 8, 64] weights", "bias f32[8] weights",
                          "residual f32[2, 5, 8]", "c f32[2, 5, 8]"));
  EXPECT_THAT(buffers_of(naive("mlp", "residual = true")),
              ElementsAre("x f32[5, 8]", "w0 f32[16, 8] weights", "b0 f32[16] weights",
                          "w1 f32[8, 16] weights", "b1 f32[8] weights", "residual f32[5, 8]", "y f32[5, 8]"));
}

TEST_F(Epilogues, TheToleranceFollowsTheSlopeOfTheExpression) {
  const auto gain = [&, plain = workload("").tolerances.at("c").atol](const std::string& keys) {
    return workload(keys).tolerances.at("c").atol / plain;
  };
  EXPECT_EQ(gain("residual = true"), 1);
  EXPECT_NEAR(gain("epilogue = 'acc * 100'"), 100, 10);
  EXPECT_NEAR(gain("epilogue = 'acc / 100'"), 0.01, 0.001);
  EXPECT_LT(gain("epilogue = 'acc if acc > 0 else acc * slope'\noperands = { slope = 'channel' }"), 10);

  // The least error in a sum can tip a step, but the sums of the exact check have none.
  const Workload step = workload("epilogue = 'floor(acc)'");
  EXPECT_GE(step.tolerances.at("c").atol, 1);
  EXPECT_LT(step.exact.value().atol, 1e-3);
}

TEST_F(Epilogues, ADivisorIsCheckedOnPositiveValues) {
  const Workload divided =
      workload("epilogue = 'acc * rsqrt(variance)'\noperands = { variance = 'channel' }");
  EXPECT_GT(divided.buffers.at(2).low, 0);
  EXPECT_FALSE(divided.exact);
}

TEST_F(Epilogues, EveryFamilyButNaiveOverlapsIfAsked) {
  for (const char* plugin : {"gemm", "mlp", "conv2d"}) {
    const Problem problem = problems(layer(plugin, "dtype = 'f16'\noverlap = true")).front();
    for (const Description& family : problem.families) {
      for (const Launch& launch : family.kernel.plan(family.variables(family.start.front())).launches)
        EXPECT_EQ(launch.overlap, family.name != "naive") << launch.entry;
    }
  }
}

TEST_F(Epilogues, WeightsThatTmaCannotReadAreCopiedOnlyOnce) {
  for (const bool weights : {false, true}) {
    const Problem problem =
        problems(layer("gemm", fmt::format("dtype = 'tf32'\nlayout = 'nn'\nweights = {}", weights))).front();
    const Description& family = *problem.find_family("repacked");
    const Plan plan = family.kernel.plan(family.variables(family.start.front()));
    EXPECT_EQ(plan.prepare.size(), weights ? 1 : 0);
    EXPECT_EQ(plan.launches.size(), weights ? 1 : 2);
  }
}

TEST_F(Epilogues, MistakesAreRefusedAtTheirKey) {
  const std::vector<std::array<std::string, 3>> cases{
      {"gemm", "epilogue = 'acc'\nbias = true", ":9: bias: cannot be combined"},
      {"gemm", "epilogue = 'acc'\nactivation = 'relu'", "call relu(...) in the expression"},
      {"mlp", "epilogue = 'acc'\nresidual = true", ":9: residual: "},
      {"gemm", "operands = { s = 'scalar' }", ":8: operands: "},
      {"gemm", "epilogue = ''", ":8: epilogue: "},
      {"gemm", "epilogue = 'acc * s'", ":8: epilogue: "},
      {"gemm", "epilogue = 'acc); asm(1'", ":8: epilogue: "},
      {"gemm", "epilogue = '2'", "never uses the sum"},
      {"gemm", "epilogue = 'log(acc)'", "may be infinite or NaN"},
      {"gemm", "epilogue = 'acc'\noperands = ['s']", ":9: operands: "},
      {"gemm", "epilogue = 'acc'\noperands = { s = 'scalar' }", "never uses"},
      {"gemm", "epilogue = 'acc'\noperands = { acc = 'scalar' }", "the name of the sum"},
      {"gemm", "epilogue = 'acc * s'\noperands = { s = 'column' }", "choose from scalar, channel"},
      {"gemm", "epilogue = 'acc * b'\noperands = { b = 'scalar' }", "another argument"},
      {"gemm", "epilogue = 'acc * finish'\noperands = { finish = 'scalar' }", "another argument"},
      {"gemm", "dtype = 'f16'\nepilogue = 'acc + s'\noperands = { s = { kind = 'output', dtype = 'f32' } }",
       ":10: operands: operands.s.dtype"},
      {"mlp", "epilogue = 'acc * s'\noperands = { s = 'image_channel' }", "only rows"},
      {"conv2d", "residual = true\npool = 2", ":11: pool: "}};
  for (const auto& item : cases)
    EXPECT_THAT(input_error([&] { problems(layer(item[0], item[1])); }), HasSubstr(item[2])) << item[1];
}

}  // namespace
}  // namespace tilesmith::test
