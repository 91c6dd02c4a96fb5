#include <cuda_fp8.h>
#include <fmt/format.h>

#include "core/kernel/scalar.hpp"
#include "search/space/space.hpp"
#include "tests/support/sample_size.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

class Configs : public Sandbox {
 protected:
  Configs() { write("saxpy.cu", *read_file(source_path("examples/saxpy/saxpy.cu"))); }

  static std::string edited(std::string text, const std::string& from, const std::string& to) {
    return text.replace(text.find(from), from.size(), to);
  }
  std::string error_of(const std::string& config) const {
    return input_error([&] { problems(config); });
  }

  const std::string layer_ =
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f16'\nm = 64\nn = 64\nk = 64\n";
  const std::string saxpy_ = *read_file(source_path("examples/saxpy/saxpy.toml"));
};

TEST_F(Configs, SpellingChangesNothing) {
  const std::string plain = problems(layer_).front().sizes;
  for (const auto& [from, to] :
       std::map<std::string, std::string>{{"'f16'", "'FP16'"},
                                          {"dtype = 'f16'", "dtype = 'half'"},
                                          {"m = 64", "m = 64.0"},
                                          {"'gemm'", "'GEMM'"},
                                          {"[[layer]]\n", "\xEF\xBB\xBF[[layer]]\r\n"},
                                          {"[[layer]]", "[layer]"}}) {
    EXPECT_EQ(problems(edited(layer_, from, to)).front().sizes, plain) << to;
  }
}

TEST_F(Configs, ListsAndSweepsGiveOneProblemEach) {
  std::vector<std::string> names;
  for (const Problem& problem :
       problems(edited(layer_, "m = 64\nn = 64", "m = [1, 1000000.0]\nsweep = { n = [8, 16] }")))
    names.push_back(problem.name);
  EXPECT_THAT(names, ElementsAre("g/n=8/m=1", "g/n=8/m=1000000", "g/n=16/m=1", "g/n=16/m=1000000"));
  EXPECT_EQ(
      problems(edited(saxpy_, "{ n = 16777216 }", "{ n = [4, 8] }\ndynamic = 'n'")).at(1).families[0].size,
      8);
}

TEST_F(Configs, FamiliesAndParamsNarrowTheSpace) {
  const Problem problem =
      problems(layer_ + "families = ['WMMA']\nparams = { WMMA_SHAPE = ['32X8X16'], STAGES = 2.0 }").front();
  const Space space(problem);
  for (std::size_t i = 0; i < space.size(); ++i) {
    EXPECT_THAT(space.candidate(space.at(i)).text(),
                ::testing::MatchesRegex("wmma .*STAGES=2 WMMA_SHAPE=32x8x16.*"));
  }
}

TEST_F(Configs, ALayersErrorsNameTheLineTheCauseAndTheWayOut) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {layer_ + "activaton = 'relu'", "config.toml:8: activaton: unknown key; did you mean 'activation'?"},
      {layer_ + "activation = 'rellu'",
       "config.toml:8: activation: unknown choice 'rellu'; did you mean 'relu'?"},
      {edited(layer_, "k = 64", "k = 0"), "config.toml:7: k: expected at least 1, but found 0"},
      {edited(layer_, "k = 64", "k = 1.5"), "config.toml:7: k: expected a whole number"},
      {edited(layer_, "k = 64", "k = [1, 2]"), "write sweep = { k = [...] }"},
      {edited(layer_, "k = 64", ""), "config.toml:1: layer: the key 'k' is missing"},
      {edited(layer_, "m = 64", "m = []"), "config.toml:5: m: expected a list with at least one value"},
      {edited(layer_, "gemm", "gem"), "did you mean 'gemm'?"},
      {layer_ + layer_, "config.toml:9: name: two problems are named 'g'"},
      {layer_ + "families = ['wma']", "no family 'wma' fits this problem; choose from naive, tiled, wmma"},
      {layer_ + "params = { STAGE = 2 }", "did you mean 'STAGES'?"},
      {layer_ + "params = { STAGES = [99] }", "99 is not offered"},
      {"[search]\nminimize = 'ocupancy'\n" + layer_,
       "config.toml:2: minimize: unknown metric 'ocupancy'; did you mean 'occupancy'?"},
      {"[search]\nbudget = '20 parsecs'\n" + layer_,
       "config.toml:2: budget: '20 parsecs' is not a positive duration"},
      {"format = 2\n" + layer_, "reads formats up to 1"},
      {"", "there is nothing to tune"}};
  for (const auto& [config, message] : cases) EXPECT_THAT(error_of(config), HasSubstr(message));
}

TEST_F(Configs, ManyLayersKeepTheirOrderAndTheFirstFaultIsReported) {
  std::string many;
  for (int i = 0; i < 20; ++i) many += edited(layer_, "'g'", "'g" + std::to_string(i) + "'");
  const std::vector<Problem> read = problems(many);
  ASSERT_EQ(read.size(), 20U);
  for (std::size_t i = 0; i < read.size(); ++i) EXPECT_EQ(read[i].name, "g" + std::to_string(i));

  // The first fault shows only once the plugin has answered.
  const std::string first = layer_ + "families = ['wma']\n";
  for (const std::string& rest : {layer_ + "activaton = 'relu'", edited(layer_, "k = 64", "k = 0") + many})
    EXPECT_THAT(error_of(first + rest), HasSubstr("config.toml:8: families"));
}

TEST_F(Configs, AKernelsErrorsNameTheCause) {
  const std::vector<std::array<std::string, 3>> cases{
      {"BLOCK * ITEMS <=", "BLOCK * ITEM <=", "did you mean 'ITEMS'?"},
      {"saxpy.cu", "gone.cu", "source: cannot read"},
      {"{ITEMS}", "{ITEMS", "'{' is not closed"},
      {"{ITEMS}>\"", "{n}>\"\ndynamic = 'n'", "dynamic size cannot be compiled in"},
      {"shape = [\"n\"], role = \"in\"", "shape = ['BLOCK']", "cannot depend on a parameter"},
      {"role = \"inout\"", "role = 'in'", "no argument is an output"},
      {"name = \"a\"", "name = 'n'", "two arguments are named 'n'"},
      {"BLOCK = 256, ITEMS = 1", "BLOCK = 256", "the parameter 'ITEMS' is missing"},
      {"range(4)", "range(0)", "there are no values"},
      {"[64, 128, 256]", "'range(2000000)'", "million"},
      {"reference =", "flags = ['-I.']\nreference =", "include_dirs"},
      {"reference =", "let = { n = 1 }\nreference =", "already taken"},
      {"reference =", "rtol = -1\nreference =", "not negative"},
      {"reference =", "deterministic = false\nreference =", "not deterministic"}};
  for (const auto& [from, to, message] : cases)
    EXPECT_THAT(error_of(edited(saxpy_, from, to)), HasSubstr(message));
}

TEST_F(Configs, AKernelBecomesAPlanAndAProgram) {
  const Description saxpy = problems(saxpy_).front().families.front();
  const std::vector<Value> variables = saxpy.variables({128, 4});
  const Launch launch = saxpy.kernel.plan(variables).launches.at(0);
  EXPECT_EQ(launch.entry, "saxpy<4>");
  EXPECT_EQ(launch.grid, (Extent{32768, 1, 1}));
  EXPECT_EQ(launch.args[1].bits, 0x40000000);
  EXPECT_THAT(saxpy.kernel.program(variables, "sm_80").defines, ElementsAre(std::pair("BLOCK", "128")));
  EXPECT_EQ(saxpy.reference.plan(variables).launches.at(0).grid, (Extent{65536, 1, 1}));
  EXPECT_EQ(saxpy.bytes, 3 * 4 * 16777216.0);
  EXPECT_THAT(input_error([&] {
                saxpy.kernel.program(saxpy.variables({"1\n#error", 4}), "sm_80");
              }),
              HasSubstr("cannot go into source code"));
}

TEST_F(Configs, ADamagedConfigIsReadOrRefusedByName) {
  const std::string text = "[search]\nbudget = '5s'\nrequire = ['occupancy > 0.5']\n" + saxpy_ + layer_;
  check_seeded_property(sample_size(300, 40), [&] {
    std::string damaged = text;
    const std::size_t equals =
        damaged.find(" = ", *rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, text.size() - 8)));
    damaged.replace(equals + 3, damaged.find_first_of(",}\n", equals) - equals - 3,
                    *rc::gen::element<std::string>("-1", "0", "1e300", "nan", "true", "''", "'x'", "[]",
                                                   "[[]]", "{}", "[{}]", "9223372036854775807"));
    const std::string error = error_of(damaged);
    RC_ASSERT(error == "no error" || error.starts_with(path("config.toml")));
  });
}

TEST(Durations, AreReadAsPeopleWriteThem) {
  const std::map<std::string, double> cases{{"20s", 20},     {"20", 20},     {"1.5 min", 90},
                                            {"1h30m", 5400}, {"500ms", 0.5}, {"2 Minutes", 120}};
  for (const auto& [text, seconds] : cases) EXPECT_DOUBLE_EQ(parse_duration(text), seconds) << text;
  for (const char* text : {"", "s", "-5s", "0s", "1m30", "inf", "nan", "1,5s"})
    EXPECT_THROW(parse_duration(text), InputError) << text;
  check_seeded_property(200, [] {
    const int hours = *rc::gen::inRange(0, 99), seconds = *rc::gen::inRange(1, 99);
    RC_ASSERT(parse_duration(fmt::format("{}h {}s", hours, seconds)) == 3600.0 * hours + seconds);
  });
}

TEST(Scalars, AreEncodedOrRefused) {
  EXPECT_EQ(encode_scalar(DataType::f16, 1.0), 0x3C00);
  EXPECT_EQ(encode_scalar(DataType::f16, -65504.0), 0xFBFF);
  EXPECT_EQ(encode_scalar(DataType::f16, 0x1p-24), 0x0001);
  EXPECT_EQ(encode_scalar(DataType::f16, 1.9999), 0x4000);
  EXPECT_EQ(encode_scalar(DataType::f16, 0), 0);
  EXPECT_EQ(encode_scalar(DataType::bf16, 0.1), 0x3DCD);
  EXPECT_EQ(encode_scalar(DataType::i8, -128) & 0xFF, 0x80);
  EXPECT_THROW(encode_scalar(DataType::f16, 65520.0), ExpressionError);
  EXPECT_THROW(encode_scalar(DataType::i32, std::int64_t{1} << 31), ExpressionError);
  EXPECT_THROW(encode_scalar(DataType::u32, -1), ExpressionError);
  EXPECT_THROW(encode_scalar(DataType::i32, 1.5), ExpressionError);
}

TEST(Scalars, RoundToE4m3AsCudaDoes) {
  for (int step = -464 * 1024; step <= 464 * 1024; ++step) {
    const double value = step / 1024.0;
    ASSERT_EQ(encode_scalar(DataType::e4m3, value), __nv_fp8_e4m3(value).__x) << value;
  }
  EXPECT_EQ(encode_scalar(DataType::e4m3, std::nan("")), 0x7F);
  EXPECT_THROW(encode_scalar(DataType::e4m3, 465.0), ExpressionError);
  EXPECT_THROW(encode_scalar(DataType::e4m3, HUGE_VAL), ExpressionError);
}

}  // namespace
}  // namespace tilesmith::test
