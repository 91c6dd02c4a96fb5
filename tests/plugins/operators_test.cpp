#include <fmt/format.h>

#include "search/gpu/build.hpp"
#include "search/space/space.hpp"
#include "tests/support/random_layers.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Operators : public Sandbox {
 protected:
  static std::string layer(const std::string& plugin, const std::string& keys) {
    return fmt::format("[[layer]]\nname = '{0}'\nplugin = '{0}'\n{1}\n", plugin, keys);
  }
};

TEST_F(Operators, EveryProblemHasAPortableKernelAndItsStartsAreInItsSpace) {
  Random random(1);
  for (int i = 0; i < sample_size(90, 12); ++i) {
    const std::string config = random_layer(std::array{"pool", "norm", "pointwise"}.at(i % 3), random);
    SCOPED_TRACE(config);
    const std::string arch = i % 2 == 0 ? "sm_90a" : "sm_80";
    const Problem problem = problems(config, arch).front();
    const Description& portable = *problem.find_family("portable");
    for (const std::int64_t size : {1, 70'000})
      EXPECT_NO_THROW(make_build(portable, portable.portable.value(), size, typical_device("sm_75")));
    const Space space(problem);
    for (const Description& family : problem.families) {
      EXPECT_EQ(family.start.empty(), &family == &portable) << family.name;
      for (const Assignment& start : family.start) {
        EXPECT_TRUE(space.locate(make_candidate(family, start))) << make_candidate(family, start).text();
        const Plan plan = make_build(family, start, family.size, typical_device(arch)).plan;
        EXPECT_EQ(plan.launches.at(0).overlap,
                  arch == "sm_90a" && config.find("overlap = true") != std::string::npos);
      }
    }
  }
}

TEST_F(Operators, EveryFamilyCompiles) {
  const std::string common = "dtype = 'f16'\noverlap = true\n";
  const std::string config =
      layer("pool",
            common + "layout = 'nhwc'\nbatch = 2\nchannels = 64\nheight = 7\nwidth = 7\nsize = 'global'") +
      layer("norm", common + "rows = 2\ncolumns = 32768\nscale = true\nbias = true") +
      layer("pointwise", common +
                             "batch = 2\nshape = [64, 3]\nexpression = 'gelu(x)'\n"
                             "inputs = [{ name = 'x', shape = [3, 64], strides = [1, 64] }]");
  const Outcome outcome = tilesmith({"check", write("c.toml", config), "--arch", "sm_90a", "--compile", "1",
                                     "--json", "--cache-dir", path("cache")});
  ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
  std::vector<std::string> compiled;
  const Json checked = outcome.json()["problems"];
  for (const Json& problem : checked) {
    EXPECT_EQ(problem["compile_failed"], 0) << problem["name"];
    for (const Json& family : problem["families"]) {
      EXPECT_EQ(family["compiles"].at(0)["spill_bytes"], 0) << family["name"];
      compiled.push_back(family["name"]);
    }
  }
  EXPECT_THAT(compiled, ::testing::UnorderedElementsAre("portable", "window", "global", "portable", "team",
                                                        "portable", "vector", "transpose", "interleave"));
}

TEST_F(Operators, MistakesAreRefusedAtTheirKey) {
  const std::string image = "batch = 1\nchannels = 4\nheight = 8\nwidth = 8\n",
                    rows = "rows = 2\ncolumns = 6\n", items = "batch = 1\nshape = [4, 6]\n",
                    tokens = "batch = 1\nlength = 4\nmax_length = 9\nshape = ['length', 6]\n";
  const std::vector<std::array<std::string, 3>> cases{
      {"pool", image + "size = 9", ":8: size: "},
      {"pool", image + "size = 'all'", ":8: size: "},
      {"pool", image + "size = 'global'\nstride = 2", "is not for a global pool"},
      {"pool", image + "size = 2\npadding = 2", "a window with no pixel"},
      {"norm", rows + "kind = 'group'\ngroups = 4", ":7: groups: "},
      {"norm", rows + "groups = 2", "only for the kind group"},
      {"norm", rows + "kind = 'softmax'\nbias = true", ":7: bias: "},
      {"norm", rows + "epsilon = 0", ":6: epsilon: "},
      {"pointwise", items + "inputs = [{ name = 'x', shape = [5] }]", "only a size of 1 broadcasts"},
      {"pointwise", items + "inputs = [{ name = 'x', strides = [7, 1] }]", "reach element 26"},
      {"pointwise", tokens + "inputs = [{ name = 'x', strides = [0, 1], offset = 6 }]", "reach element 11"},
      {"pointwise", tokens + "inputs = [{ name = 'x', shape = [9, 6] }]", "only a size of 1 broadcasts"},
      {"pointwise", tokens + "inputs = [{ name = 'x', shape = [1, 6], pad = { before = [0, 0] } }]",
       "along the length"},
      {"pointwise", items + "length = 4\ninputs = [{ name = 'x' }]", "needs both"},
      {"pointwise", items + "inputs = [{ name = 'y' }]", "is the layer's own"},
      {"pointwise", items + "inputs = [{ name = 'a' }, { name = 'b' }]", "give one over a, b"},
      {"pointwise", items + "inputs = [{ name = 'x' }]\nexpression = 'x); asm(1'", ":7: expression: "},
      {"pointwise", items + "inputs = [{ name = 'x' }]\nconcat = { axis = 0, inputs = ['x', 'x'] }",
       "joins 4 + 4"}};
  for (const auto& item : cases)
    EXPECT_THAT(input_error([&] { problems(layer(item[0], item[1])); }), HasSubstr(item[2])) << item[1];
}

}  // namespace
}  // namespace tilesmith::test
