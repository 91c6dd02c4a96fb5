#include <fmt/format.h>

#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Verification : public OnGpuOrHost {
 protected:
  Verification() {
    for (const std::string name : {"planted.cu", "planted_pairs.cu"})
      write(name, *read_file(source_path("tests/data/" + name)));
  }

  // On random inputs, `atol` is too wide to notice one term.
  static std::string planted(const std::string& modes, const std::string& rows_type = "i32") {
    return fmt::format(R"toml(
[search]
strategy = "exhaustive"
timeout = "2s"
finalists = 12

[[kernel]]
name = "matvec"
source = "planted.cu"
entry = "matvec<{{MODE}}>"
problem = {{ rows = 1001, columns = 256 }}
dynamic = "rows"
params = {{ MODE = {} }}
grid = ["ceil_div(rows, 32)"]
block = [32]
atol = 1.5
exact = true
args = [
  {{ name = "rows", type = "{}", value = "rows" }},
  {{ name = "columns", type = "i32", value = "columns" }},
  {{ name = "a", type = "f32", shape = ["rows", "columns"] }},
  {{ name = "x", type = "f32", shape = ["columns"], density = 1 }},
  {{ name = "y", type = "bf16", shape = ["rows"], role = "out" }},
  {{ name = "runs", type = "u32", shape = [1], role = "workspace" }},
]
[kernel.reference]
entry = "matvec_plain"
args = [
  {{ name = "rows", type = "i32", value = "rows" }},
  {{ name = "columns", type = "i32", value = "columns" }},
  {{ name = "a", type = "f32", shape = ["rows", "columns"] }},
  {{ name = "x", type = "f32", shape = ["columns"] }},
  {{ name = "y", type = "f32", shape = ["rows"], role = "out" }},
]
)toml",
                       modes, rows_type);
  }

  /// A [[kernel]] of planted_pairs.cu, whose variant 0 is the reference. `args` follow `n`.
  static std::string pair(const std::string& entry, const std::string& args, const std::string& more = "") {
    return fmt::format(R"toml(
[[kernel]]
name = "pair"
source = "planted_pairs.cu"
entry = "{}"
problem = {{ n = 8192 }}
params = {{ V = [1, 0] }}
grid = ["ceil_div(n, 128)"]
block = [128]
reference = {{ params = {{ V = 0 }} }}
args = [{{ name = "n", type = "i32", value = "n" }}, {}]
{}
)toml",
                       entry.find('<') == std::string::npos ? entry + "<{V}>" : entry, args, more);
  }

  static std::string in(const std::string& name, const std::string& type, const std::string& more = "") {
    return fmt::format("{{ name = '{}', type = '{}', shape = ['n']{} }}, ", name, type, more);
  }
  static std::string out(const std::string& type) { return in("y", type, ", role = 'out'"); }
  static std::string x_to_y(const std::string& type) { return in("x", type) + out(type); }
  static std::string runtime(const std::string& type, double value, const std::string& more = "") {
    return fmt::format("{{ name = 'a', type = '{}', value = {}, runtime = true{} }}, ", type, value, more);
  }

  /// Tunes a `pair`, expects variant 0 to pass, and gives the message of variant 1 or "ok".
  std::string verdict(const std::string& config) {
    fs::remove_all(path("run"));
    const Outcome outcome = tune(config, {"--strategy", "exhaustive"});
    EXPECT_EQ(outcome.code, 0) << outcome.err << outcome.out << config;
    notes_ = outcome.problem()["notes"].dump();
    std::string message = "no trial";
    for (const Trial& trial : stored_trials("pair")) {
      if (trial.candidate.values[0] == Value(1)) message = trial.status == Status::ok ? "ok" : trial.message;
      EXPECT_TRUE(trial.status == Status::ok ||
                  (trial.candidate.values[0] == Value(1) && trial.status == Status::wrong))
          << trial.message << config;
    }
    return message;
  }

  /// Tunes a kernel of n elements with this grid, and gives the bound on n in its export's header.
  std::int64_t largest_served(const std::string& keys) {
    fs::remove_all(path("run"));
    const Outcome outcome = tune(
        "[[kernel]]\nname = 'k'\nsource = 'planted_pairs.cu'\nproblem = { n = 2048 }\ndynamic = 'n'\nblock = "
        "[256]\n" +
        keys);
    EXPECT_EQ(outcome.code, 0) << outcome.err << outcome.out;
    notes_ = outcome.problem()["notes"].dump();
    EXPECT_EQ(tilesmith({"export", path("run"), "--out", path("lib")}).code, 0);
    const std::string header = read("lib/include/lib.h");
    const std::size_t bound = header.rfind("n <= ");
    return bound == std::string::npos ? INT64_MAX : std::stoll(header.substr(bound + 5));
  }

  std::string notes_;  ///< Of the latest run.
};

INSTANTIATE_TEST_SUITE_P(Gpu, Verification, ::testing::Values(true));
INSTANTIATE_TEST_SUITE_P(Host, Verification, ::testing::Values(false));

TEST_P(Verification, EachPlantedFaultGetsItsStatusAndNoneWins) {
  const std::map<std::string, std::pair<Status, std::string>> expected{
      {"one_nan", {Status::wrong, "y[0] is nan"}},
      {"skips_last_row", {Status::wrong, "y[1000] is unwritten"}},
      {"drops_one_term", {Status::wrong, "small-integer inputs"}},
      {"writes_past_end", {Status::wrong, "0 bytes past the end of 'y'"}},
      {"writes_before_start", {Status::wrong, "2 bytes before the start of 'y'"}},
      {"changes_input", {Status::wrong, "changed its input a[0, 0]"}},
      {"reads_past_end", {Status::wrong, "y[0] is nan"}},
      {"faults", {Status::crashed, GetParam() ? "CUDA_ERROR_" : "died"}},
      {"spins", {Status::timed_out, "took over 2 s"}},
      {"stale_workspace", {Status::wrong, "after the race"}},
      {"strays_later", {Status::wrong, "wrote out of bounds"}},
      {"wrong_at_one_row", {Status::wrong, "at rows = 1,"}},
      {"right", {Status::ok, ""}}};
  Json modes = Json::array();
  for (const auto& [mode, outcome] : expected) modes.push_back(mode);

  const Outcome outcome = tune(planted(modes.dump()));
  ASSERT_EQ(outcome.code, 0) << outcome.err << outcome.out;
  EXPECT_EQ(outcome.problem()["best"]["params"]["MODE"], "right");
  const std::vector<Trial> trials = stored_trials("matvec");
  ASSERT_EQ(trials.size(), expected.size());
  for (const Trial& trial : trials) {
    const auto& [status, message] = expected.at(trial.candidate.values[0].as_string());
    EXPECT_EQ(name_of(trial.status), name_of(status)) << trial.candidate.text() << ": " << trial.message;
    EXPECT_THAT(trial.message, HasSubstr(message));
  }
}

TEST_P(Verification, ProblemsThatShareTheWorkerAreEachJudgedOnTheirOwnBuffers) {
  const std::string table = planted("['right', 'drops_one_term', 'writes_past_end', 'skips_last_row']");
  std::string config = table;
  for (const std::string rows : {"333", "70"}) {
    std::string other = table.substr(table.find("[[kernel]]"));
    other.replace(other.find("1001"), 4, rows);
    config += other.replace(other.find("matvec"), 6, "m" + rows);
  }
  const Outcome outcome = tune(config, {"-j", "4"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(outcome.problem(i)["best"]["params"]["MODE"], "right");
    EXPECT_EQ(outcome.problem(i)["trials"]["wrong"], 3);
  }
}

TEST_P(Verification, ArgumentsThatDoNotFitAreRefusedBeforeLaunch) {
  const Outcome outcome = tune(planted("['right']", "i64"));
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.problem()["failure_examples"]["launch_failed"].get<std::string>(),
              HasSubstr("argument 1 of matvec<right> takes a 32-bit integer, but `args` gives 'rows', a "
                        "scalar of type i64"));
}

TEST_P(Verification, HugeOutputsDoNotExcuseTheOthers) {
  // A period below 0 masks all but one in so many.
  for (const auto& [mask, period] : {std::pair(-1e9, 8), {-1e9, 8000}, {-1e4, 2}, {100.0, -10}}) {
    const std::string scalars = fmt::format(
        "{{ name = 'mask', type = 'f32', value = {} }}, {{ name = 'period', type = 'i32', value = {} }}, ",
        mask, period);
    EXPECT_THAT(verdict(pair("masked", scalars + x_to_y("f32"))), HasSubstr("on random inputs")) << scalars;
  }
  EXPECT_THAT(verdict(pair("heavy_tail", x_to_y("f32"))), HasSubstr("on random inputs"));
}

TEST_P(Verification, IntegersCoverTheirType) {
  EXPECT_THAT(verdict(pair("average", in("x", "u8") + in("z", "u8") + out("u8"))),
              HasSubstr("or the reference is wrong on them, give 'x' and 'z' a `range`"));
  EXPECT_THAT(verdict(pair("widen", in("x", "i8") + out("i32"))), HasSubstr("of either sign"));
  EXPECT_THAT(verdict(pair("midpoint", in("x", "u64") + in("z", "u64") + out("u64"))),
              HasSubstr("whole range"));
}

TEST_P(Verification, FloatsAreLargeAndSmallToo) {
  EXPECT_THAT(verdict(pair("softmax<{V}, __half>", x_to_y("f16"))), HasSubstr("on inputs up to 16"));
  EXPECT_THAT(verdict(pair("softmax<{V}, float>", x_to_y("f32"))), HasSubstr("on inputs up to 1024"));
  EXPECT_THAT(verdict(pair("normalize", x_to_y("f32"))), HasSubstr("on inputs up to 1/256"));
}

TEST_P(Verification, ARangeRules) {
  EXPECT_EQ(verdict(pair("softmax<{V}, __half>", in("x", "f16", ", range = [-1, 1]") + out("f16"))), "ok");
  EXPECT_EQ(verdict(pair("widen", in("x", "i8", ", range = [0, 127]") + out("i32"))), "ok");
  EXPECT_EQ(verdict(pair("leaky", runtime("f32", 0.5, ", range = [0, 1]") + x_to_y("f32"))), "ok");
}

TEST_P(Verification, ARangeThatIsAddedGivesAnotherTry) {
  EXPECT_NE(verdict(pair("widen", in("x", "i8") + out("i32"))), "ok");
  const Outcome outcome = tune(pair("widen", in("x", "i8", ", range = [0, 100]") + out("i32")));
  EXPECT_EQ(outcome.problem()["trials"]["ok"], 2) << outcome.out;
}

TEST_P(Verification, RuntimeScalarsTakeOtherValues) {
  EXPECT_THAT(verdict(pair("scale", runtime("f32", 2) + x_to_y("f32"))), HasSubstr("with a = -3.4"));
  EXPECT_THAT(verdict(pair("shift", runtime("i32", 3) + x_to_y("f32"))), HasSubstr("with a = -5"));
  EXPECT_THAT(verdict(pair("leaky", runtime("f32", 0.5) + x_to_y("f32"))), HasSubstr("with a = 1.15"));
  EXPECT_THAT(verdict(pair("above", runtime("f32", 0.5) + in("x", "f16") + out("bool"))),
              HasSubstr("with a = "));
}

TEST_P(Verification, IndicesThatRoundingWouldChangeAreStillChecked) {
  EXPECT_THAT(verdict(pair("rank", runtime("i32", 1) + in("x", "bf16") +
                                       "{ name = 'y', type = 'i32', shape = [32], role = 'out' }")),
              HasSubstr("with a = "));
}

TEST_P(Verification, KernelsThatRoundDifferentlyPass) {
  EXPECT_EQ(verdict(pair("gelu", x_to_y("f32"))), "ok");
  EXPECT_EQ(verdict(pair("attend", in("x", "f16") + in("z", "f16") + out("f16"))), "ok");
  EXPECT_THAT(notes_, Not(HasSubstr("not checked")));
  EXPECT_EQ(verdict(pair("distances", x_to_y("f32"))), "ok");
  EXPECT_EQ(verdict(pair("quantize", in("x", "f32") + out("i32"))), "ok");
}

TEST_P(Verification, InputsThatTheReferenceCannotTakeAreDropped) {
  EXPECT_EQ(verdict(pair("arc", x_to_y("f32"))), "ok");
  EXPECT_THAT(notes_, HasSubstr("not checked on inputs up to 16 (or more) in 'x'"));

  // The table is still varied, though the indices cannot be.
  const std::string table = "{ name = 'table', type = 'u8', shape = [101] }, ";
  EXPECT_THAT(verdict(pair("look_up", in("index", "u8") + table + out("i32"))), HasSubstr("give 'table' a"));
  EXPECT_THAT(notes_, HasSubstr("in 'index', which the reference cannot take: read out of bounds"));
}

TEST_P(Verification, AReferenceThatFaultsOrHangsCostsOnlyThoseInputs) {
  EXPECT_EQ(verdict(pair("repeat", in("count", "u32") + in("index", "i64") + x_to_y("f32"))), "ok");
  EXPECT_THAT(notes_, HasSubstr("of either sign (or more) in 'index'"));
  EXPECT_THAT(notes_, HasSubstr("in 'count', which the reference cannot take: the worker took over"));
}

TEST_P(Verification, AnOverlappingLaunchMustWaitBeforeItReads) {
  EXPECT_THAT(verdict(pair("waits", x_to_y("f32"), "overlap = true")), HasSubstr("kernel before it is slow"));
}

TEST_P(Verification, AnExportServesOnlyTheSizesThatPassed) {
  const std::string n = "args = [{ name = 'n', type = 'i32', value = 'n' }, ";
  const std::string copy = "entry = 'twice'\nreference = {}\n" + n + x_to_y("f32") + "]\n";
  const std::string whole = "grid = ['ceil_div(n, 256)']\n",
                    capped = "grid = ['min(ceil_div(n, 256), 128)']\n";
  const auto within = [](std::int64_t least, std::int64_t most) {
    return ::testing::AllOf(::testing::Ge(least), ::testing::Le(most));
  };

  EXPECT_THAT(largest_served(copy + whole), within(GetParam() ? 200'000'000 : 400'000, INT32_MAX));
  EXPECT_EQ(largest_served(copy + whole + "any_size = true"), INT64_MAX);
  EXPECT_EQ(largest_served(copy + whole + "valid_when = ['n % 64 == 0 and not n > 100000']"), 99'968);

  // Here the reference stops where the kernel does.
  EXPECT_THAT(largest_served(copy + capped), within(8192, 32'768));
  EXPECT_THAT(notes_, HasSubstr("the reference stops short of the end of 'x'"));
  const std::string sum = "sum_length = 'n'\n" + n + in("x", "f32", ", range = [0, 1]") +
                          "{ name = 'y', type = 'f32', shape = [1], role = 'inout', fill = 'zeros' }]\n";
  EXPECT_THAT(largest_served("entry = 'total'\nreference = {}\n" + capped + sum), within(8192, 32'768));
  const std::string in_place =
      "entry = 'square'\nreference = {}\n" + n + in("y", "f32", ", role = 'inout'") + "]\n";
  EXPECT_THAT(largest_served(in_place + capped), within(8192, 32'768));
  EXPECT_THAT(largest_served(in_place + "grid = ['min(ceil_div(n, 256), 16)']"), within(2048, 4096));

  const std::string plain = "reference = { entry = 'total_plain', grid = [1], block = [1] }\n";
  EXPECT_THAT(largest_served("entry = 'total'\n" + plain + capped + sum), within(8192, 32'768));
  EXPECT_THAT(notes_, HasSubstr("so an export of it stops at"));
}

TEST_P(Verification, TheLeastSizeIsFoundHoweverLarge) {
  // The grid is too small below the tuned size.
  for (const auto& [rule, least] : {std::pair("n % 8192 == 0", "8192"), {"n >= 10000", "10000"}}) {
    fs::remove_all(path("run"));
    const Outcome outcome = tune(fmt::format(
        "[[kernel]]\nname = 'k'\nsource = 'planted_pairs.cu'\nentry = 'twice'\nproblem = {{ n = 65536 }}\n"
        "dynamic = 'n'\nblock = [256]\ngrid = ['1 if n < 30000 else ceil_div(n, 256)']\nvalid_when = ['{}']\n"
        "reference.grid = ['ceil_div(n, 256)']\nargs = [{{ name = 'n', type = 'i32', value = 'n' }}, {}]",
        rule, x_to_y("f32")));
    EXPECT_EQ(outcome.code, 1);
    EXPECT_THAT(outcome.out, HasSubstr(fmt::format("at n = {}, which `valid_when` allows", least)));
  }
}

}  // namespace
}  // namespace tilesmith::test
