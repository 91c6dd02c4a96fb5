#include <fmt/format.h>

#include "core/compile/compiler.hpp"
#include "core/compile/machine_code.hpp"
#include "core/gpu/counters/counter_set.hpp"
#include "core/gpu/counters/stalls.hpp"
#include "reports/profile/diagnosis.hpp"
#include "reports/text_table.hpp"
#include "tests/support/npy_file.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/support/seeded_property.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;

class Profiling : public OnTestDevice {
 protected:
  Outcome profile(const std::string& input, std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {"profile", path(input)});
    return tilesmith(flags);
  }
  std::string picked(const std::string& input, std::vector<std::string> flags) const {
    flags.emplace_back("--json");
    const Outcome outcome = profile(input, flags);
    return outcome.code == 0 ? outcome.problem()["candidates"].back()["label"].get<std::string>()
                             : outcome.err;
  }
};

TEST_F(Profiling, ARunGivesItsWinnerAndAnotherCandidateBesideIt) {
  tune(scripted({.time = "100 + 50 * abs(I - 8)", .efficiency = "I / 10"}));
  const Outcome outcome = profile("run", {"--against", "I=2"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("A: k I=8"), HasSubstr("B: k I=2"), HasSubstr("A is 4.00x as fast as B"),
                    HasSubstr("(80% in A, 20% in B)"), HasSubstr("Loads use only 20%"), HasSubstr("Try: ")));
  EXPECT_THAT(read("run/report.html"), HasSubstr("A is 4.00x as fast"));
}

TEST_F(Profiling, ARunKeepsItsProfileUntilTheProblemChanges) {
  tune(scripted({.efficiency = "0.25"}));
  ASSERT_EQ(profile("run", {"--lines"}).code, 0);
  ASSERT_EQ(profile("run", {"--set", "I=3"}).code, 0);
  tune(scripted({.efficiency = "0.25"}));
  EXPECT_THAT(read("run/report.html"), HasSubstr("Loads here use 25%"));
  tune(scripted({.efficiency = "0.5"}));
  EXPECT_THAT(read("run/report.html"), Not(HasSubstr("Loads here use")));
  write("run/profile.json", "{\"problems\": [1");
  EXPECT_EQ(profile("run").code, 0);
}

TEST_F(Profiling, ANarrowerDtypeIsSafeOnlyForInputsFromFiles) {
  write("a.npy", npy_file<float>("<f4", "(2, 2)", {1, 2, 3, 4}));
  const std::string layer =
      "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f32'\nm = 2\nn = 2\nk = 2\nfamilies = ['naive']\n";
  write("k.toml", layer + "files = { a = 'a.npy' }");
  EXPECT_THAT(profile("k.toml", {"--values"}).out,
              AllOf(HasSubstr("a: heavy type: "), HasSubstr("Random values stand in for b.")));
  write("k.toml", layer + "files = { a = 'a.npy', b = 'a.npy' }");
  EXPECT_THAT(profile("k.toml", {"--values"}).out, HasSubstr("f16 holds all of a, b exactly"));
}

TEST_F(Profiling, LinesShowTheUsersOwnSource) {
  write("k.toml", scripted({.efficiency = "0.25"}));
  EXPECT_THAT(profile("k.toml", {"--lines"}).out,
              AllOf(HasSubstr("k.cu:1: Loads here use 25%"), HasSubstr("__global__ void k(")));
}

TEST_F(Profiling, WhatIsNotGivenStaysAsNearAsTheRulesAllow) {
  std::string config = scripted({.more = "constraints = [{ rule = 'I + J < 9', why = 'they share a budget' "
                                         "}]\ndefault = { I = 3, J = 4, T = 'int', B = false }"});
  write("k.toml", config.replace(config.find("params = { "), 11,
                                 "params = { J = [2, 4], T = ['int', 'unsigned int'], B = [false, true], "));
  EXPECT_EQ(picked("k.toml", {}), "k J=4 T=int B=false I=3");
  EXPECT_EQ(picked("k.toml", {"--set", "T=unsigned int B=True", "--set", "I=1.0"}),
            "k J=4 T=unsigned int B=true I=1");
  EXPECT_EQ(picked("k.toml", {"--set", "B=true", "--against", "k I=6"}), "k J=2 T=int B=true I=6");
  EXPECT_THAT(picked("k.toml", {"--set", "I=7"}), HasSubstr("I + J < 9 (they share a budget)"));
  EXPECT_THAT(picked("k.toml", {"--set", "I=70"}), HasSubstr("choose from [0, 1, 2"));
  EXPECT_THAT(picked("k.toml", {"--set", "i=1"}), HasSubstr("did you mean 'I'"));
  EXPECT_THAT(picked("k.toml", {"--family", "other"}), HasSubstr("choose from k"));
  for (const auto& [flag, text] :
       {std::pair("--set", "I = 1"), {"--set", "I"}, {"--against", ""}, {"--out", "k.toml"}})
    EXPECT_EQ(profile("k.toml", {flag, text}).code, 2) << flag;
}

TEST_F(Profiling, ALayersOwnValuesComeBeforeWhatItsPluginSuggests) {
  write("k.toml",
        "[[layer]]\nname = 'g'\nplugin = 'gemm'\ndtype = 'f32'\nm = 64\nn = 64\nk = 64\nparams = { BLOCK_X = "
        "4, BLOCK_Y = 32 }\n");
  EXPECT_THAT(picked("k.toml", {}), HasSubstr("--family is missing; choose from "));
  EXPECT_THAT(picked("k.toml", {"--family", "Naive"}), HasSubstr("naive BLOCK_X=4 BLOCK_Y=32"));
}

TEST_F(Profiling, AWrongCandidateGetsNoProfileAndDeniedCountersAreExplained) {
  write("k.toml", scripted({.fault = "I % 2"}));
  const Outcome wrong = profile("k.toml", {"--set", "I=1", "--json"});
  EXPECT_EQ(wrong.code, 1);
  EXPECT_THAT(wrong.problem()["error"], HasSubstr("k I=1 is wrong"));
  variables["TILESMITH_TEST_NO_COUNTERS"] = "1";
  EXPECT_THAT(profile("k.toml").err, HasSubstr("counters are denied"));
}

TEST(Picks, ACandidatesTextIsReadBack) {
  check_seeded_property(300, [] {
    const auto word =
        rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab1<>,:*"))));
    Pick written{*word};
    std::string text = written.family;
    for (int i = *rc::gen::inRange(0, 5); i > 0; --i) {
      const auto& [name, value] =
          written.settings.emplace_back(fmt::format("P_{}", i), *word + (i % 2 == 0 ? " " + *word : ""));
      text += fmt::format(" {}={}", name, value);
    }
    Pick read;
    read.add(text);
    RC_ASSERT(read.family == written.family && read.settings == written.settings);
  });
}

TEST(Stalls, CuptiKnowsEachReasonAndTheirSharesAddUp) {
  Metrics metrics;
  for (const std::string& counter : stall_counters()) {
    EXPECT_TRUE(is_known_counter("GH100", counter)) << counter;
    metrics[counter] = {.value = counter.find("_barrier_") != std::string::npos ? 6
                                 : counter.find("_wait_") != std::string::npos  ? 2
                                                                                : 0};
  }
  const std::vector<Stall> stalls = stalls_in(metrics);
  ASSERT_EQ(stalls.size(), 2);
  EXPECT_STREQ(stalls[0].reason->name, "barrier");
  EXPECT_EQ(stalls[0].share, 0.75);
}

class LineCounts : public ::testing::TestWithParam<const char*> {};

TEST_P(LineCounts, AnExitIsFoundInTheMachineCodeAndTheLanesLostThereAreCounted) {
  const FileMap files{
      {"lib/k.cu",
       "__global__ void k(int* y, int n) {\n  if (threadIdx.x >= n) return;\n  y[threadIdx.x] = 1;\n}\n"}};
  const Program program{.sources = std::make_shared<const Sources>(pick_sources("lib/k.cu", files)),
                        .entries = {"k"},
                        .flags = {"-lineinfo"},
                        .target = GetParam()};
  const Binary binary = compile_here(program).binary.value();
  const std::string& symbol = binary.kernels.at("k").symbol;
  const auto code = machine_code(binary.cubin, symbol);

  std::vector<InstructionCounts> counts;
  int exits = 0;
  constexpr std::uint32_t kInstructionBytes = 16;
  for (std::uint32_t offset = 0; offset < code.size() && exits < 2; offset += kInstructionBytes) {
    const std::uint64_t threads = exits == 0 ? 9216 : 4356, warps = exits == 0 ? 288 : 198;
    const bool checks = is_exit(code, offset) && ++exits == 1;
    counts.push_back(
        {symbol,
         offset,
         {{sass::kWarps, warps}, {sass::kThreads, threads}, {sass::kThreadsOn, checks ? 4860 : threads}}});
  }
  ASSERT_EQ(exits, 2);
  const std::vector<Finding> findings =
      diagnose_lines(count_by_line(binary.cubin, *program.sources, counts, {}));
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].where, "lib/k.cu:2");
  EXPECT_THAT(findings[0].what,
              HasSubstr("4,356 of 9,216 go on, in 198 of 288 warps, so lane use is 68.75%"));
}

INSTANTIATE_TEST_SUITE_P(Architectures, LineCounts, ::testing::Values("sm_80", "sm_90a", "sm_100", "sm_120"));

// The two loads of the naive convolution: 22 lanes read a row of the input, and all read one weight.
TEST(LoadedBytes, TheKernelsCountTellsHowMuchLanesThatShareAddressesUse) {
  const auto load = [](std::uint64_t sectors, std::uint64_t ideal) {
    return InstructionCounts{"k",
                             0,
                             {{sass::kWarps, 10},
                              {sass::kLoads, 10},
                              {sass::kWidths[2], 10},
                              {sass::kThreadsOn, 220},
                              {sass::kSectors, sectors},
                              {sass::kIdealSectors, ideal}}};
  };
  for (const std::string& counter : loaded_bytes_counters())
    EXPECT_TRUE(is_known_counter("GH100", counter)) << counter;
  for (const double shared_bytes : {40, 160}) {
    const Metrics metrics{{loaded_bytes_counters().front(), {.value = 880 + shared_bytes}}};
    const Traffic loads = count_by_line({}, {}, {load(36, 30), load(10, 10)}, metrics).at(0).loads;
    EXPECT_DOUBLE_EQ(loads.efficiency(), shared_bytes == 40 ? 0.625 : 1040.0 / 1472);
    EXPECT_EQ(loads.broadcast_sectors, 10);
    EXPECT_DOUBLE_EQ(loads.broadcast_bytes, shared_bytes);
  }
}

TEST(LineFindings, OnlyWasteThatMattersIsNamed) {
  const std::vector<SourceLine> lines{
      {.file = "k.cu", .number = 1, .loads = {.sectors = 1, .bytes = 4}},
      {.file = "k.cu", .number = 2, .loads = {.sectors = 900, .bytes = 28'800}},
      {.file = "k.cu",
       .number = 3,
       .loads = {.sectors = 200, .bytes = 3600, .broadcast_sectors = 100, .broadcast_bytes = 400}},
      {.file = "k.cu", .number = 4, .instructions = 100, .threads = 2400, .branch = Branch{288, 66}},
      {.file = "k.cu", .number = 6, .exit = EarlyExit{64, 2, 32, 2, 1}, .branch = Branch{2, 1}},
      {.file = "k.cu", .number = 7, .exit = EarlyExit{64, 2, 2, 2, 90}, .branch = Branch{99, 99, true}},
      {.file = "k.cu", .number = 5, .wavefronts = 320, .ideal_wavefronts = 10}};
  std::vector<std::string> found;
  for (const Finding& finding : diagnose_lines(lines)) found.push_back(finding.where + " " + finding.what);
  EXPECT_THAT(found, ElementsAre(HasSubstr("k.cu:4 This branch diverged in 22.9%"),
                                 AllOf(HasSubstr("k.cu:3"), HasSubstr("use 12.5%, and the others 100%")),
                                 HasSubstr("k.cu:5 Shared memory takes 32.0x")));
}

TEST(Diagnoses, EachBottleneckHasWordsAndARemedy) {
  for (const auto& [metric, value] : std::vector<std::pair<std::string, double>>{{"dram_utilization", 0.9},
                                                                                 {"tensor_utilization", 0.9},
                                                                                 {"fma_utilization", 0.9},
                                                                                 {"load_efficiency", 0.2},
                                                                                 {"divergence", 0.9},
                                                                                 {"bank_conflicts", 0.9},
                                                                                 {"tensor_utilization", 0.2},
                                                                                 {"occupancy", 0.2}}) {
    const Finding first =
        diagnose({.samples_us = {100}, .metrics = {{metric, {.value = value}}}}, {}, typical_device())
            .front();
    EXPECT_THAT(first.what, HasSubstr(percent(value))) << metric;
    EXPECT_NE(first.next, "");
  }
}

TEST(Diagnoses, AGridThatLeavesSmsIdleIsNamed) {
  const auto of_grid = [](std::int64_t blocks) {
    const CandidateProfile profile{.plan = {.launches = {{.grid = {blocks, 1, 1}, .block = {1024, 1, 1}}}},
                                   .samples_us = {100},
                                   .metrics = {{"theoretical_occupancy", {.value = 1}}}};
    return diagnose(profile, {}, typical_device()).front().what;
  };
  EXPECT_THAT(of_grid(33), HasSubstr("only 33 of the 132 SMs"));
  EXPECT_THAT(of_grid(330), HasSubstr("1.25 waves"));
  EXPECT_EQ(of_grid(528), "No counter stands out.");
}

}  // namespace
}  // namespace tilesmith::test
