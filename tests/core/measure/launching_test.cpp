// Cooperative launches, launches from the device, textures, tables of pointers and shaped outputs, on the
// real worker.
#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "core/compile/toolkit.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;

template <class Base>
class WithKernels : public Base {
 protected:
  WithKernels() {
    for (const std::string name : {"parts.cu", "launches.cu"})
      this->write(name, read_file(source_path("tests/data/" + name)).value());
  }

  Outcome tune_all(const std::string& config) const {
    return this->tune(config, {"--strategy", "exhaustive", "--no-counters"});
  }

  /// "ok", or the message, by each candidate's parameters.
  std::map<std::string, std::string> verdicts(const std::string& problem) const {
    std::map<std::string, std::string> found;
    for (const Trial& trial : this->stored_trials(problem))
      found[trial.candidate.params_text()] = trial.status == Status::ok ? "ok" : trial.message;
    return found;
  }
};

using Launching = WithKernels<OnGpuOrHost>;
INSTANTIATE_TEST_SUITE_P(Host, Launching, ::testing::Values(false));
INSTANTIATE_TEST_SUITE_P(Gpu, Launching, ::testing::Values(true));

std::string shaped(const std::string& name, const std::string& entry, const std::string& modes,
                   const std::string& output) {
  return fmt::format(R"toml(
[[kernel]]
name = "{}"
source = "parts.cu"
entry = "{}"
problem = {{ n = 1000 }}
params = {{ MODE = {}, BLOCK = [32, 96] }}
defines = []
grid = ["ceil_div(n, BLOCK)"]
block = ["BLOCK"]
reference = {{ params = {{ BLOCK = 32 }} }}
args = [
  {{ name = "n", type = "i32", value = "n" }},
  {{ name = "x", type = "f32", shape = ["n"] }},
  {{ name = "y", {} }},
]
)toml",
                     name, entry, modes, output);
}

TEST_P(Launching, OutputsOfDifferentShapesAreComparedAsTheirCallersSeeThem) {
  const std::string parts = "type = 'f32', shape = ['ceil_div(n, BLOCK)'], role = 'out'";
  const Outcome outcome = tune_all(
      shaped("sums", "block_parts<{MODE}>", "[0, 1, 2, 3, 4]", parts) +
      shaped("largest", "block_parts<{MODE}>", "[4, 0]", parts + ", combine = 'max'") +
      shaped("counts", "count_positive", "[0]",
             "type = 'i32', shape = ['ceil_div(n, BLOCK)'], role = 'inout', fill = 'zeros'") +
      shaped(
          "padded", "padded_rows<{MODE}>", "[0, 1]",
          "type = 'f32', shape = [2, 'ceil_div(n, BLOCK) * BLOCK'], role = 'out', checked_shape = [2, 'n']"));
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  auto sums = verdicts("sums");
  EXPECT_EQ(sums["MODE=0 BLOCK=96"], "ok");
  EXPECT_THAT(sums["MODE=1 BLOCK=96"], AllOf(HasSubstr("y[0] is"), HasSubstr("combine = \"sum\"")));
  EXPECT_THAT(sums["MODE=2 BLOCK=96"], HasSubstr("left element 1 of 'y' unwritten"));
  EXPECT_THAT(sums["MODE=3 BLOCK=96"], HasSubstr("past the end of 'y'"));
  EXPECT_THAT(sums["MODE=4 BLOCK=96"], HasSubstr("y[0] is"));
  EXPECT_EQ(verdicts("largest")["MODE=4 BLOCK=96"], "ok");
  EXPECT_THAT(verdicts("largest")["MODE=0 BLOCK=96"], HasSubstr("combine = \"max\""));
  EXPECT_EQ(verdicts("counts")["MODE=0 BLOCK=96"], "ok");
  EXPECT_EQ(verdicts("padded")["MODE=0 BLOCK=96"], "ok");
  EXPECT_THAT(verdicts("padded")["MODE=1 BLOCK=96"], HasSubstr("y[1, 999] is 0"));
}

TEST_P(Launching, AnExtremeThatSkipsElementsIsWrong) {
  std::string config;
  for (const std::string way : {"max", "min"}) {
    config += fmt::format(R"toml(
[[kernel]]
name = "{0}"
source = "parts.cu"
entry = "block_extremes<{{MODE}}>"
params = {{ MODE = [0, 1, 2, 3, 4] }}
grid = [32]
block = [32]
reference = {{ params = {{ MODE = 0 }} }}
args = [
  {{ name = "n", type = "i32", value = 1000 }},
  {{ name = "x", type = "f32", shape = [1000], range = [-1, 3] }},
  {{ name = "y", type = "f32", shape = [32], role = "out", combine = "{0}" }},
  {{ name = "largest", type = "bool", value = {1} }},
]
rtol = 0.05
)toml",
                          way, way == "max");
  }
  const Outcome outcome = tune_all(config);
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  for (const char* way : {"max", "min"}) EXPECT_EQ(verdicts(way)["MODE=0"], "ok");
  // Only leaders and finalists get these checks, so each must face them alone.
  for (const char* mode : {"[1]", "[2]", "[3]", "[4]"}) {
    const Outcome alone = tune_all(boost::replace_all_copy(config, "[0, 1, 2, 3, 4]", mode));
    EXPECT_NE(alone.code, 0) << mode;
    for (const char* way : {"max", "min"})
      EXPECT_THAT(verdicts(way)[fmt::format("MODE={}", mode[1])], HasSubstr("skips some elements of 'x'"));
  }
}

TEST_P(Launching, ACappedGridMustLeaveNoPartUnwritten) {
  const auto capped = [this](const std::string& output) {
    return tune_all(fmt::format(R"toml(
[[kernel]]
name = "k"
source = "parts.cu"
entry = "strided_sums"
grid = [8]
block = [32]
cap_grid = true
args = [
  {{ name = "n", type = "i32", value = 100 }},
  {{ name = "x", type = "f32", shape = [100] }},
  {{ name = "y", type = "f32", shape = [8], {} }},
]
)toml",
                                output));
  };
  const std::string zeroed = "role = 'inout', fill = 'zeros'";
  EXPECT_THAT(capped("role = 'out', combine = 'sum'").err,
              HasSubstr(R"(leave some unwritten; give it role = "inout" and fill = "zeros")"));
  EXPECT_THAT(capped(zeroed + ", combine = 'max'").err, HasSubstr("unwritten; remove `cap_grid`"));
  EXPECT_NE(capped("role = 'out'").code, 0);
  EXPECT_THAT(verdicts("k").begin()->second, HasSubstr("when `cap_grid` shrinks the grid"));
  const Outcome right = capped(zeroed + ", combine = 'sum'");
  EXPECT_EQ(right.code, 0) << right.out << right.err;
}

TEST_P(Launching, AReferenceMayAddUpTheWholeResult) {
  const auto against = [this](int elements) {
    return tune_all(boost::replace_first_copy(
        shaped("k", "block_parts<{MODE}>", "[0, 1]",
               "type = 'f32', shape = ['ceil_div(n, BLOCK)'], role = 'out'"),
        "params = { BLOCK = 32 }",
        fmt::format(
            "entry = 'add_to_total', grid = [1], block = [1], args = [{{ name = 'n', type = 'i32', value "
            "= 'n' }}, {{ name = 'x', type = 'f32', shape = ['n'] }}, {{ name = 'y', type = 'f32', "
            "shape = [{}], role = 'inout', fill = 'zeros' }}]",
            elements)));
  };
  const Outcome outcome = against(1);
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_EQ(verdicts("k")["MODE=0 BLOCK=96"], "ok");
  EXPECT_THAT(verdicts("k")["MODE=1 BLOCK=96"], HasSubstr("y[0] is"));
  EXPECT_THAT(against(2).err, HasSubstr("'y' is compared as 1 element;"));
}

TEST_P(Launching, PartsThatWrapAroundOnTheLargestIntegersAgree) {
  const Outcome outcome = tune_all(boost::replace_first_copy(
      shaped("k", "add_integers", "[0]",
             "type = 'i32', shape = ['ceil_div(n, BLOCK)'], role = 'inout', fill = 'zeros'"),
      "\"f32\"", "'i32'"));
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2) << outcome.problem()["failure_examples"];
}

TEST_P(Launching, ATablePointsAtRowsOrAtBuffers) {
  const Outcome outcome = tune_all(R"toml(
[[kernel]]
name = "rows"
source = "parts.cu"
entry = "weigh_rows"
grid = [1]
block = [64]
reference = { launches = [{ entry = "weigh_dense_rows", grid = [1], block = [64], args = ["rows", "n", "x", "y"] }] }
args = [
  { name = "rows", type = "i32", value = 300 },
  { name = "n", type = "i32", value = 51 },
  { name = "x", type = "f32", shape = [300, 51] },
  { name = "table", type = "pointers", rows = "x" },
  { name = "y", type = "f32", shape = [51], role = "out" },
]

[[kernel]]
name = "buffers"
source = "parts.cu"
entry = "subtract_through"
grid = [1]
block = [64]
reference = { launches = [{ entry = "subtract", grid = [1], block = [64], args = ["n", "a", "b", "y"] }] }
args = [
  { name = "n", type = "i32", value = 51 },
  { name = "a", type = "f32", shape = [51] },
  { name = "b", type = "f32", shape = [51], weights = true },
  { name = "y", type = "f32", shape = [51], role = "out" },
  { name = "table", type = "pointers", buffers = ["b", "a", "y"] },
]
)toml");
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

using GpuLaunches = WithKernels<OnGpu>;

std::string flip(const std::string& name, const std::string& keys) {
  return fmt::format(R"toml(
[[kernel]]
name = "{}"
source = "launches.cu"
block = [256]
reference = {{ entry = "flip_plain", grid = ["ceil_div(n, 256)"] }}
args = [
  {{ name = "n", type = "i32", value = "n" }},
  {{ name = "x", type = "f32", shape = ["n"] }},
  {{ name = "squares", type = "f32", shape = ["n"], role = "workspace" }},
  {{ name = "y", type = "f32", shape = ["n"], role = "out" }},
]
{}
)toml",
                     name, keys);
}

TEST_F(GpuLaunches, ACooperativeGridIsPrunedOrCapped) {
  const Outcome outcome = tune_all(flip(
      "k",
      "entry = 'flip'\nproblem = { n = 4000000 }\nparams = { CAP = [false, true], ALL = [false, true] }\n"
      "grid = ['ceil_div(n, 256) if ALL else device_sms']\ncap_grid = 'CAP'"));
  ASSERT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 3);
  EXPECT_EQ(outcome.problem()["trials"]["pruned"], 1);
}

// That is more launches than may wait by default.
TEST_F(GpuLaunches, EachThreadMayLaunchAKernel) {
  if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  const Outcome outcome = tune_all(flip("k",
                                        "entry = 'flip_by_children'\nproblem = { n = 5000 }\nflags = "
                                        "['-DWITH_CHILDREN']\ngrid = ['ceil_div(n, 256)']"));
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

TEST_F(GpuLaunches, TexturesGiveWhatTheirModesSay) {
  struct Case {
    int kind;
    std::string shape, plain, keys, type = "f32";
  };
  const std::string scaled = ", normalized_coordinates = true", linear = ", filter = 'linear'";
  const std::vector<Case> cases{
      {0, "16", "false, 1, 1, float", ""},
      {1, "16", "false, 1, 1, float", ""},
      {1, "16", "true, 0, 0, float", linear + scaled + ", address = 'wrap'"},
      {2, "8, 16", "true, 3, 1, float", linear + ", address = ['clamp', 'border']"},
      {2, "8, 16", "true, 2, 0, float", linear + scaled + ", address = ['wrap', 'mirror'], array = true"},
      {2, "8, 16", "false, 1, 1, unsigned char", ", normalized_values = true", "u8"},
      {3, "4, 8, 16", "true, 3, 3, float", linear + ", address = 'border'"},
      {4, "4, 8, 16", "true, 1, 1, float", linear + ", layered = true"},
      {5, "8, 16", "false, 1, 1, float", ""}};
  std::string config;
  for (const auto& [kind, shape, plain, keys, type] : cases) {
    config += fmt::format(R"toml(
[[kernel]]
name = "k{}"
source = "launches.cu"
entry = "sample<{}, {}>"
grid = [16]
block = [256]
reference = {{ launches = [{{ entry = "sample_plain<{}, {}>", grid = [16], block = [256], args = ["texels", "y"] }}] }}
args = [
  {{ name = "texels", type = "{}", shape = [{}, 2] }},
  {{ name = "image", type = "texture", buffer = "texels", channels = 2{} }},
  {{ name = "y", type = "f32", shape = [4096], role = "out" }},
]
)toml",
                          config.size(), kind, keys.find(scaled) != std::string::npos, kind, plain, type,
                          shape, keys);
  }
  const Outcome outcome = tune_all(config);
  EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
}

}  // namespace
}  // namespace tilesmith::test
