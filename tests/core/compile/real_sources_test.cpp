// Sources and flags that were written for nvcc.
#include <fmt/format.h>

#include <random>

#include "core/base/lists.hpp"
#include "core/compile/flags.hpp"
#include "core/compile/machine_code.hpp"
#include "core/compile/predefined.hpp"
#include "core/compile/scan/expansion.hpp"
#include "core/compile/toolkit.hpp"
#include "core/kernel/device_info.hpp"
#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::StartsWith;

using MacroIncludes = WithCompiler;
using SharedNames = WithCompiler;
using Frameworks = WithCompiler;
using NvccFlags = WithCompiler;
using FirstErrors = WithCompiler;
using PredefinedMacros = WithCompiler;

/// It compiles only if every condition has the value that it has under nvcc.
constexpr const char* kPortableSource = R"(#include <cuda_fp16.h>
#include <cuda/std/cstdint>
#define GCC_VERSION (__GNUC__ * 100 + __GNUC_MINOR__)
#if GCC_VERSION >= 402 && !defined(_MSC_VER)
#define PACKED __attribute__((packed))
#else
#define PACKED
#endif
struct PACKED Record { char tag; float value; };
static_assert(sizeof(Record) == 5);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ || BYTE_ORDER == BIG_ENDIAN || __SIZEOF_POINTER__ != 8
static_assert(false);
#endif
#if defined(__linux__) && defined(__NVCC__) && defined(__LP64__) && defined(__SIZEOF_INT128__)
#include <sys/sysinfo.h>
__global__ void k(unsigned __int128* x) { *x *= *x; }
#endif
)";

TEST_F(PredefinedMacros, ConditionsAreAnsweredAsByNvcc) {
  EXPECT_EQ(compile_here(program(kPortableSource)).errors, "");
}

TEST_F(PredefinedMacros, OtherSourcesGetNoneAndTheFlagsHaveTheLastWord) {
  EXPECT_FALSE(program("// __GNUC__\n#define BIG_ENDIAN 1\n#if BIG_ENDIAN || defined(_WIN32)\n#endif")
                   .sources->files.contains(kPredefinedFile));
  Program made = program("#include <cstdint>\n#ifdef __GNUC__\nonly_gcc;\n#endif\n__global__ void k() {}");
  EXPECT_THAT(compile_here(made).errors, HasSubstr("a flag such as -U__GNUC__"));
  made.flags = {"-U__GNUC__"};
  EXPECT_EQ(compile_here(made).errors, "");
}

TEST_F(MacroIncludes, EachDefinitionIsTried) {
  const scan::Definitions macros{{"STD", {"(name) <cuda/std/name>"}},
                                 {"TEXT", {"(x) #x"}},
                                 {"QUOTE", {"(x) TEXT(x)"}},
                                 {"JOIN", {"(a, b) a##b"}},
                                 {"FILE_OF", {"(n) JOIN(v, n).h"}},
                                 {"N", {" 1", " 2"}},
                                 {"A", {" B B"}},
                                 {"B", {" A A"}}};
  EXPECT_THAT(scan::header_names("STD(cstdint)", macros), ElementsAre("<cuda/std/cstdint>"));
  EXPECT_THAT(scan::header_names("QUOTE(FILE_OF(N))", macros), ElementsAre("\"v1.h\"", "\"v2.h\""));
  for (const char* text : {"A", "STD", "UNKNOWN", ""})
    EXPECT_THAT(scan::header_names(text, macros), ElementsAre());
}

TEST_F(MacroIncludes, TheCompilerPicksTheFileAndAllCountInTheKey) {
  write("src/one.h", "constexpr int picked = 1;");
  write("include/two.h", "constexpr int picked = 2;");
  write("src/pick.h", "#include NAME // by a macro that comes later\n");
  const std::string text =
      "#if N == 1\n#define NAME \"one.h\"\n#else\n#define NAME \\\n <two.h>\n#endif\n#include \"pick.h\"\n"
      "static_assert(picked == N);";
  for (const char* n : {"1", "2"}) EXPECT_EQ(errors_beside_k(text, {{"N", n}}), "") << n;
  const std::string before = program(text).key();
  write("include/two.h", "constexpr int picked = 3;");
  EXPECT_NE(program(text).key(), before);
}

TEST_F(MacroIncludes, TheCurrentFolderIsNotSearched) {
  const std::string stray = fs::relative(write("stray.h", "")).string();
  EXPECT_THAT(errors_beside_k("#define H \"a.h\"\n#define H \"b.h\"\n#include H", {{"H", '"' + stray + '"'}}),
              HasSubstr("stray.h"));
}

TEST_F(MacroIncludes, HasIncludeKnowsWhatCanBeIncluded) {
  write("include/own.h", "");
  EXPECT_EQ(
      errors_beside_k("#if !__has_include(<cstdint>) || !__has_include( \"own.h\" ) || "
                      "!__has_include(<cuda_fp16.h>) || __has_include(<absent.h>)\n#error wrong\n#endif"),
      "");
}

TEST_F(SharedNames, ADeclarationHidesTheParameter) {
  for (const char* text :
       {"__device__ int f(int width = 32) { return width; }",
        "struct Image { int width; };\n__device__ int f(Image* i) { return i->width; }",
        "__global__ void other(int* y, int width) { *y = width; }",
        "__device__ int f() { constexpr int width = 3; static_assert(width == 3); return 0; }",
        "template <class T> __device__ T f(T width) { return width; }"}) {
    EXPECT_EQ(
        errors_beside_k(std::string(text) +
                            "\n#define WIDE (width > 64)\n#if !defined(width) || width != 128 || !WIDE\n"
                            "#error unseen\n#endif\nstatic_assert(width == 128 && sizeof(T) == 8);",
                        {{"width", "128"}, {"T", "double"}}),
        "")
        << text;
  }
}

TEST_F(SharedNames, AParameterThatWouldNotReachTheKernelIsRefused) {
  for (const char* text : {"constexpr int TILE = 16;\n__global__ void k(int* y) { *y = TILE; }",
                           "__global__ void k(int* y) { const int TILE = 16;\n*y = TILE; }"}) {
    EXPECT_THAT(compile_here(program(text, {{"TILE", "32"}})).errors,
                HasSubstr("'TILE' collides with a declaration of that name, at k.cu(1)"))
        << text;
  }
  EXPECT_THAT(errors_beside_k("__device__ int f() { return 2 * N + oops; }", {{"N", "1"}}),
              AllOf(HasSubstr("oops"), Not(HasSubstr("collides"))));
}

TEST_F(SharedNames, AConstantThatTheKernelReachesIsRefused) {
  const std::string calls = "\n__global__ void k(int* y) { *y = f(); }";
  for (const char* text :
       {"__device__ int f() { constexpr int TILE = 4 * 4; return TILE; }",
        "__device__ int f() { const int a = (1), TILE{a}; return TILE; }",
        "__device__ int f() { enum { A, TILE }; return TILE; }",
        "__device__ int g() { const int TILE = 16; return TILE; }\n#define f g",
        "struct S { static constexpr int TILE = 16; };\n__device__ int f() { return S::TILE; }",
        "namespace n { enum { TILE = 16 }; __device__ int f() { return TILE; } }\nusing n::f;",
        "namespace n { constexpr int TILE = 16; __device__ int f() { return TILE; } }\nusing n::f;"}) {
    EXPECT_THAT(compile_here(program(text + calls, {{"TILE", "32"}})).errors, HasSubstr("'TILE' collides"))
        << text;
  }
  for (const char* text :
       {"namespace n { constexpr int TILE = 16; }\n__device__ int f() { static_assert(TILE == 32); return 0; "
        "}",
        "struct S { int TILE = 0; };\n__device__ int f() { const int n = S().TILE * TILE; return n; }",
        "__device__ int g(const int* p, int TILE = 1) { return TILE; }\n__device__ int f() { return g(0, "
        "TILE); }"})
    EXPECT_EQ(compile_here(program(text + calls, {{"TILE", "32"}})).errors, "") << text;
}

TEST_F(SharedNames, AKernelsTemplateGetsTheParameterOrIsRefused) {
  const auto symbol_or_error = [this](const std::string& head, const std::string& entry) {
    Program tuned = program("template <" + head + "> __global__ void k() {}", {{"TILE", "32"}});
    tuned.entries = {entry};
    const Compiled compiled = compile_here(tuned);
    return compiled.binary ? compiled.binary->kernels.at(entry).symbol : compiled.errors;
  };
  for (const char* entry : {"k", "k<>", "k<TILE>", "k<32>"})
    EXPECT_EQ(symbol_or_error("int TILE = 16", entry), "_Z1kILi32EEvv") << entry;
  EXPECT_EQ(symbol_or_error("class T, int A = 2, int TILE = 4 * 4", "k<float>"), "_Z1kIfLi2ELi32EEvv");
  EXPECT_THAT(symbol_or_error("class T, int TILE", "k<float, 16>"),
              HasSubstr("that `entry` sets to 16; write {TILE} there"));
}

TEST_F(Frameworks, AnExtensionNeedsNoPyTorch) {
  const std::string includes =
      "#include <torch/library.h>\n#include <c10/cuda/CUDAGuard.h>\n#include <nvtx3/nvtx3.hpp>\n";
  EXPECT_EQ(errors_beside_k(
                includes + "namespace py = pybind11;\nusing at::Tensor;\nusing namespace "
                           "torch::indexing;\nusing namespace at;\n"
                           "static const auto options = torch::TensorOptions();\n"
                           "Tensor run(const Tensor& x);\nat::Tensor twice(at::Tensor x) { return run(x); }\n"
                           "TORCH_LIBRARY(ops, m) { m.def(\"twice\", &twice); }\n"
                           "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {}"),
            "");
  EXPECT_EQ(
      errors_beside_k("namespace at { float one() { return 1; } }\nfloat two() { return 2 * at::one(); }\n"
                      "__global__ void j(float* y) { *y = two(); }\nint main() {}"),
      "");
}

TEST_F(Frameworks, EachBranchMayRepeatABrace) {
  EXPECT_EQ(errors_beside_k(R"(
#include <torch/all.h>
namespace marlin {
#if __CUDA_ARCH__ < 750
__global__ void repack() {}
}
torch::Tensor repack(torch::Tensor x) { return x; }
#else
__global__ void repack(int* y) {
#ifdef EVEN
  if (*y % 2 == 0) {
#else
  if (*y > 0) {
#endif
    *y = 0;
  }
}
}
torch::Tensor repack(torch::Tensor x) { return x; }
#endif
)"),
            "");
}

TEST_F(MacroIncludes, EveryStandardHeaderIsThere) {
  EXPECT_EQ(errors_beside_k("#if !__has_include(<numbers>) || !__has_include(<unistd.h>) || "
                            "__has_include(<absent.h>)\n#error wrong\n#endif\n"),
            "");
}

TEST_F(NvccFlags, EachIsTranslatedOrDroppedWithANote) {
  Program flagged = program("__global__ void k() { static_assert(A == 1 && B == 2); }");
  flagged.flags = {"-O3",
                   "-Xptxas",
                   "-v,-O2",
                   "-Xcompiler -fPIC",
                   "--expt-relaxed-constexpr",
                   "-D",
                   "A",
                   "-DB=1 + 1",
                   "-gencode",
                   "arch=compute_70,code=sm_70",
                   "-lcublas",
                   "-lineinfo",
                   "-dlto",
                   "-maxrregcount",
                   "32",
                   "--use_fast_math"};
  const Compiled compiled = compile_here(flagged);
  ASSERT_TRUE(compiled.binary) << compiled.errors;
  EXPECT_THAT(compiled.binary->warnings,
              ElementsAre(StartsWith("-O3 is dropped"), StartsWith("-Xcompiler=-fPIC is"),
                          StartsWith("-gencode="), StartsWith("-lcublas is")));
  EXPECT_THAT(sort_flags(flagged.flags).nvcc,
              ElementsAre("-Xptxas=-v", "-Xptxas=-O2", "-lineinfo", "-maxrregcount=32", "--use_fast_math",
                          "-std=c++20"));
}

TEST_F(NvccFlags, NoMacroIsLostAndNoValueIsCut) {
  struct Case {
    std::vector<std::string> flags;
    std::string directives;
    bool has_note = false;
  };
  const std::string both = "#define A 1\n#define B 1\n";
  for (const auto& [flags, directives, has_note] :
       std::vector<Case>{{{"-DA=1 -D B"}, both},
                         {{"-DA,B=1"}, both},
                         {{"-D", "A=1 -DB=1"}, both},
                         {{"-DA=1 -DB"}, both, true},
                         {{"-Xcompiler=-DA,-DB"}, both},
                         {{"-Xcompiler", "-fPIC -DA -D B"}, both, true},
                         {{"-DA -Xcompiler '-DB -Wall'"}, both, true},
                         {{"-DN=4 -O3"}, "#define N 4\n", true},
                         {{"-lineinfo -DT=unsigned int --use_fast_math"}, "#define T unsigned int\n"},
                         {{"-DN=M - 1 -2"}, "#define N M - 1 -2\n"},
                         {{"-DN=M -margin"}, "#define N M -margin\n", true},
                         {{"-DN=(M -DELTA)"}, "#define N (M -DELTA)\n"},
                         {{"-DS=\"a -DB,c\""}, "#define S \"a -DB,c\"\n"},
                         {{"-DF(a,b)=a,2", "-DT=Pair<a,b>"}, "#define F(a,b) a,2\n#define T Pair<a,b>\n"},
                         {{"-DL=x,y"}, "#define L x,y\n", true},
                         {{"-DL=x\\,y"}, "#define L x,y\n"}}) {
    const SortedFlags sorted = sort_flags(flags);
    EXPECT_EQ(sorted.directives, directives) << flags.back();
    EXPECT_EQ(!sorted.notes.empty(), has_note) << flags.back();
  }
  Program made = program("#ifdef B\n#endif\n__global__ void k() {}");
  made.flags = {"-DA=1,B"};
  EXPECT_THAT(compile_here(made).errors, HasSubstr("give -DB a flag of its own"));
}

TEST_F(NvccFlags, AnyTextGivesWholeDirectives) {
  const std::vector<std::string> pieces{"-D", "-U", "-Xcompiler", "-include", "-O3", "A", "=",  ",",
                                        " ",  "\"", "'",          "(",        ")",   "-", "\\", "\n"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> flags(2);
    for (int i = 0; i < 12; ++i) flags[random() % 2] += pieces[random() % pieces.size()];
    std::istringstream lines(sort_flags(flags).directives);
    for (std::string line; std::getline(lines, line);)
      ASSERT_TRUE(line.starts_with("#define ") || line.starts_with("#undef ")) << flags[0] << '|' << flags[1];
  }
}

TEST_F(NvccFlags, AForcedIncludeIsReadAndAFileOfOptionsIsRefused) {
  write("k.cu", "__global__ void k(float* y) { static_assert(TWICE == 2 * B); }");
  const auto check = [this](const char* flags) {
    const Outcome outcome = tilesmith(
        {"check", "--compile", "1", "--arch", "sm_80",
         write("k.toml", fmt::format("[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = 'k'\ngrid = [1]\n"
                                     "block = [1]\nparams = {{ B = [3, 4] }}\nflags = [{}]\n"
                                     "args = [{{ name = 'y', type = 'f32', shape = [1], role = 'out' }}]",
                                     flags))});
    return outcome.code == 0 ? "accepted" : outcome.out + outcome.err;
  };
  write("config.h", "constexpr int TWICE = 2 * B;");
  EXPECT_EQ(check("'-include', 'config.h'"), "accepted");
  if (!toolkit().nvcc.empty()) {
    EXPECT_EQ(check("'--pre-include=config.h']\ncompiler = 'nvcc'\nconstraints = ["), "accepted");
  }
  write("config.h", "constexpr int TWICE = 0;");
  EXPECT_THAT(check("'-include config.h'"), HasSubstr("static assertion failed"));
  EXPECT_THAT(check("'-include config{B}.h'"), HasSubstr("-include cannot be tuned"));
  EXPECT_THAT(check("'--options-file', 'more.txt'"), HasSubstr("copy its options into `flags`"));
}

TEST_F(NvccFlags, ThoseOfAMakefileNeedNoNvcc) {
  Program flagged = program("__global__ void k() {}");
  flagged.flags = {"-m64 --default-stream per-thread -src-in-ptx --compress-mode=size"};
  EXPECT_EQ(compile_here(flagged).errors, "");
}

TEST_F(NvccFlags, WideIntegersNeedNone) {
  EXPECT_EQ(errors_beside_k("__global__ void j(long* x) { *x = (__int128)*x * *x >> 64; }"), "");
}

TEST_F(NvccFlags, EveryArchitectureOfTheCompilerIsKnown) {
  for (const int arch : known_architectures()) {
    if (arch < 75) continue;
    EXPECT_EQ(typical_device(fmt::format("sm_{}", arch)).target, target_of(arch));
    EXPECT_EQ(typical_device(target_of(arch)).arch, arch);
  }
  EXPECT_EQ(typical_device("sm_90").target, "sm_90a");
  EXPECT_THROW(typical_device("sm_81"), InputError);
}

TEST_F(FirstErrors, ThoseOfPtxasAreOneLine) {
  EXPECT_THAT(errors_beside_k(
                  "__global__ void j(float* y) { __shared__ float s[16384]; s[*(int*)y] = 1; *y = s[1]; }"),
              AllOf(StartsWith("j(float*) has 64 KB of static shared memory, and the limit is 48 KB"),
                    Not(HasSubstr("\n"))));
  EXPECT_THAT(errors_beside_k("__global__ void j() { asm volatile(\"nonsense.b32;\"); }"),
              AllOf(HasSubstr("nonsense"), Not(HasSubstr("\n"))));
}

TEST_F(FirstErrors, WarningsBetweenThemAreLeftOut) {
  EXPECT_THAT(
      errors_beside_k("__device__ int a() { return first; }\n__device__ int b(int x) { return x / 0; }\n"
                      "__device__ int c() { return second; }\n"),
      AllOf(HasSubstr("first"), HasSubstr("second"), Not(HasSubstr("warning"))));
}

TEST_F(FirstErrors, AKernelThatAConditionLeavesOutIsToldFromAMissingOne) {
  EXPECT_THAT(compile_here(program("#ifdef FAST\n__global__ void k() {}\n#endif\n")).errors,
              HasSubstr("if it is inside an #if"));
}

class WithNvcc : public WithCompiler {
 protected:
  void SetUp() override {
    WithCompiler::SetUp();
    if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  }

  Program automatic(const std::string& text, std::map<std::string, std::string> defines = {}) const {
    Program made = program(text, std::move(defines));
    made.compiler = Compiler::automatic;
    return made;
  }

  static constexpr const char* kNeedsNvcc =
      "#include <bit>\n__device__ int ones(unsigned x) { return std::bit_cast<int>(x); }\n";
};

TEST_F(WithNvcc, ItCompilesWhatNvrtcCannot) {
  write("include/math.h", "#pragma once\nconstexpr int own = 4;");
  Program made = automatic(std::string(kNeedsNvcc) + R"(#include "../include/math.h"
namespace {
__constant__ float taps[own];
template <int N> __global__ void k(const float* x, short n, int* y) {
  __shared__ int tile[N];
  tile[n] = ones(*x * taps[n]) + width + FLAG;
  __syncthreads();
  *y = tile[1];
}
}
__device__ int other(int width) { return width; }
int main() { never_compiled(); })",
                           {{"width", "8"}});
  made.entries = {"k<64>"};
  made.symbols = {"taps"};
  made.flags = {"-DFLAG=(1, 2)", "-lineinfo"};
  const Compiled compiled = compile_here(made);
  ASSERT_TRUE(compiled.binary) << compiled.errors;
  const KernelInfo& kernel = compiled.binary->kernels.at("k<64>");
  EXPECT_THAT(compiled.binary->route.nvcc, StartsWith("nvcc 1"));
  EXPECT_THAT(compiled.binary->warnings, Contains(StartsWith("nvcc compiled it, as NVRTC cannot: k.cu(")));
  EXPECT_EQ(kernel.static_shared_bytes, 256);
  EXPECT_GT(kernel.registers, 0);
  EXPECT_THAT(transformed(kernel.parameters, &KernelParameter::bytes), ElementsAre(4, 2, 4));
  EXPECT_EQ(compiled.binary->symbol_bytes.at("taps"), 16);
  const std::string cubin(compiled.binary->cubin.begin(), compiled.binary->cubin.end());
  EXPECT_THAT(cubin, AllOf(HasSubstr(".text." + kernel.symbol), Not(HasSubstr("__tilesmith_name_"))));
}

TEST_F(WithNvcc, ItIsNotAskedWithoutNeed) {
  EXPECT_EQ(compile_here(automatic("__global__ void k() {}")).binary.value().route.nvcc, "");
  // nvcc would accept this one.
  EXPECT_THAT(
      compile_here(automatic("#ifdef __CUDACC_RTC__\nstatic_assert(false);\n#endif\n__global__ void k() {}"))
          .errors,
      StartsWith("k.cu(2): error: static assertion failed"));
}

TEST_F(WithNvcc, ItIsNotAskedAgainWhereItRepeatedAnError) {
  // Only nvcc has Pick<2>, so the outcome shows whether it ran.
  const std::string text =
      "template <int> struct Pick;\n#ifndef __CUDACC_RTC__\ntemplate <> struct Pick<2> { enum { v }; "
      "};\n#endif\n"
      "__global__ void k(int* y) { *y = Pick<B>::v; }";
  EXPECT_TRUE(compile_here(automatic(text, {{"B", "2"}})).binary);
  for (const char* value : {"1", "2"})
    EXPECT_THAT(compile_here(automatic(text, {{"B", value}})).errors, StartsWith("k.cu(5): error")) << value;
}

TEST_F(WithNvcc, ItAgreesOnThePredefinedMacros) {
  Program made = program(kPortableSource);
  made.compiler = Compiler::nvcc;
  EXPECT_EQ(compile_here(made).errors, "");
}

TEST_F(WithNvcc, ItIsAskedOnceAfterAnErrorDirective) {
  const std::string text =
      "#if B == 1 || !defined(__GXX_ABI_VERSION)\n#error no\n#endif\n__global__ void k() {}";
  EXPECT_TRUE(compile_here(automatic(text, {{"B", "2"}})).binary);
  for (const char* value : {"1", "2"})
    EXPECT_THAT(compile_here(automatic(text, {{"B", value}})).errors, StartsWith("k.cu(2): ")) << value;
}

TEST_F(WithNvcc, TheErrorIsTheRealOne) {
  EXPECT_THAT(compile_here(automatic(std::string(kNeedsNvcc) + "__global__ void k() { oops; }")).errors,
              StartsWith("k.cu(3): error: identifier \"oops\""));
  EXPECT_THAT(compile_here(automatic("#include <torch/all.h>\n__global__ void k(at::Half* x) {}")).errors,
              AllOf(StartsWith("k.cu(2): error"), HasSubstr("<torch/all.h> was not found")));
}

// A framework's headers are host code that only nvcc can read, and only as they are written.
TEST_F(WithNvcc, AnInstalledFrameworkIsReadOnlyIfDeviceCodeNeedsIt) {
  write("include/ATen/ATen.h",
        "#pragma once\n#include <string>\n#ifdef MOBILE\n#include <ATen/absent.h>\n#endif\n"
        "namespace at { struct Half { short bits; }; struct Tensor { std::string name; }; }\n");
  write("include/torch/csrc/api/include/torch/all.h", "#include <ATen/ATen.h>\n");
  const auto compiled_with = [this](const char* type) {
    return compile_here(automatic(fmt::format(
        "#include <torch/all.h>\n__global__ void k({}* x) {{}}\nstatic at::Tensor run() {{ return {{}}; }}\n"
        "PYBIND11_MODULE(name, m) {{ m.def(\"run\", &run); }}",
        type)));
  };
  const Compiled plain = compiled_with("float"), typed = compiled_with("at::Half");
  ASSERT_TRUE(plain.binary && typed.binary) << plain.errors << typed.errors;
  EXPECT_EQ(plain.binary->route.nvcc, "");
  EXPECT_THAT(typed.binary->route.nvcc, StartsWith("nvcc"));
}

TEST_F(WithNvcc, ItCompilesAKernelThatOnlyItSees) {
  const Compiled compiled =
      compile_here(automatic("#ifdef __GXX_ABI_VERSION\n__global__ void k() {}\n#endif\n"));
  ASSERT_TRUE(compiled.binary) << compiled.errors;
  EXPECT_THAT(compiled.binary->route.nvcc, StartsWith("nvcc"));
}

TEST_F(WithNvcc, AHeaderThatNeitherFindsIsNamed) {
  for (const std::string ahead : {"", "#include <thrust/complex.h>\n"}) {
    EXPECT_THAT(compile_here(automatic(ahead + "#include <absent.h>\n__global__ void k() {}")).errors,
                HasSubstr("cannot find <absent.h>; add its folder to include_dirs"));
  }
}

TEST_F(WithNvcc, TheKeyCoversWhatOnlyItSees) {
  const auto key = [this](const char* type, const char* body) {
    return automatic(fmt::format("#include <vector>\nstd::vector<{}> all;\nint main() {{ {} }}", type, body))
        .key();
  };
  EXPECT_NE(key("int", ""), key("float", ""));
  EXPECT_EQ(key("int", ""), key("int", "return 1;"));
}

class RealConfigs : public OnTestDevice {
 protected:
  static std::string table(const std::string& more) {
    return "[[kernel]]\nname = 'k'\nentry = 'k'\ngrid = [1]\nblock = [1]\n"
           "args = [{ name = 'M_PI', type = 'f32', shape = [4], role = 'out' }]\n" +
           more + "\n";
  }

  Outcome check(const std::string& more) const {
    return tilesmith({"check", write("c.toml", table(more)), "--compile", "4"});
  }
};

TEST_F(RealConfigs, SeveralFilesAreLinkedTunedAndExported) {
  if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  write("k.cu",
        "static __device__ float own() { return 1; }\n__device__ float curve(float);\n"
        "__global__ void k(float* y) { *y = curve(own()); }");
  write("lib/curve.cu",
        "static __device__ float own() { return 2; }\n__device__ float curve(float x) { return x * own(); }");
  const Outcome tuned = tune(table("source = ['k.cu', 'lib/curve.cu']"));
  ASSERT_EQ(tuned.code, 0) << tuned.out << tuned.err;
  EXPECT_THAT(read_file(path("run/best.toml")).value(), HasSubstr("nvcc compiled it"));
  const Outcome exported = tilesmith({"export", path("run"), "--out", path("tuned")});
  ASSERT_EQ(exported.code, 0) << exported.err;
  EXPECT_THAT(read_file(path("tuned/kernels/k/0_k/kernel.cu")).value(), HasSubstr("// nvcc 1"));
  EXPECT_TRUE(fs::exists(path("tuned/kernels/k/0_k/source/lib/curve.cu")));
  EXPECT_THAT(read_file(path("tuned/include/tuned.h")).value(), HasSubstr("float* M_PI_,"));
  write("lib/curve.cu", "");
  EXPECT_THAT(check("source = ['k.cu', 'lib/curve.cu']").out,
              HasSubstr("'curve(float)', which is declared but not defined"));
}

TEST_F(RealConfigs, RelocatableCodeIsLinkedWithTheOneFileThatDefinesItsFunction) {
  if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  write("k.cu", "__device__ float curve(float);\n__global__ void k(float* y) { *y = curve(*y); }");
  write("curve.cu", "__device__ float curve(float x) { return x * x; }");
  write("private.cu", "static __device__ float curve(float x) { return x; }");
  const std::string keys = "source = 'k.cu'\nflags = ['-rdc=true', '-dlto']";
  const Problem problem = problems(table(keys)).at(0);
  const Description& family = problem.families.front();
  const Compiled compiled =
      compile_here(family.kernel.program(family.variables(family.first_values()), "sm_80"));
  ASSERT_TRUE(compiled.binary) << compiled.errors;
  EXPECT_THAT(compiled.binary->warnings, ElementsAre(HasSubstr("linked with curve.cu")));
  EXPECT_TRUE(machine_code(compiled.binary->cubin, "_Z5curvef").empty()) << "it is inlined";
  write("other.cu", read("curve.cu"));
  EXPECT_THAT(problems(table(keys)).at(0).families.front().kernel.sources->linked, ElementsAre());
}

TEST_F(RealConfigs, AMissingNvccIsNamed) {
  write("k.cu", "#include <thrust/complex.h>\n__global__ void k(float* y) {}");
  const Outcome checked =
      finish(start_program({"/usr/bin/env", "CUDACXX=" + path("absent"), build_dir() / "bin/tilesmith",
                            "check", write("c.toml", table("source = 'k.cu'")), "--compile", "1"}));
  EXPECT_EQ(checked.code, 1);
  EXPECT_THAT(checked.out, HasSubstr("install the CUDA toolkit's nvcc"));
}

TEST_F(RealConfigs, AParameterCanFillAFlagOrNameAHeader) {
  write("a.h", "constexpr int own = 1;");
  write("b.h", "constexpr int own = 2;");
  write("k.cu",
        "#include HEADER\nconstexpr int pair[] = PAIR;\n"
        "__global__ void k(float* y) { static_assert(own == TWICE / 2 && pair[1] == 5); *y = 1; }");
  const Outcome checked = check(R"toml(source = 'k.cu'
params = { N = [1, 2], HEADER = ['"a.h"', '"b.h"'] }
constraints = ["(N == 1) == (HEADER == '\"a.h\"')"]
flags = ['-DTWICE={2 * N}', '-DPAIR={4,5}', "{'--use_fast_math' if N == 1 else ''}"])toml");
  EXPECT_EQ(checked.code, 0) << checked.err;
  EXPECT_THAT(checked.out, AllOf(HasSubstr("compiled N=1"), HasSubstr("compiled N=2")));
}

TEST_F(RealConfigs, DefinesOverrideTheMacroOfAnInclude) {
  write("a.h", "constexpr int own = 1;");
  write("b.h", "constexpr int own = 2;");
  write("k.cu",
        "#define HEADER \"a.h\"\n#include HEADER\n__global__ void k(float* y) { static_assert(own == 2); }");
  const Outcome checked = check("source = 'k.cu'\ndefines = { HEADER = \"'\\\"b.h\\\"'\" }");
  EXPECT_EQ(checked.code, 0) << checked.out << checked.err;
}

TEST_F(RealConfigs, AFormulaCanSpellAnInclude) {
  write("v1.h", "constexpr int own = 1;");
  write("v2.h", "constexpr int own = 2;");
  write("k.cu",
        "#ifndef H\n#define H \"v1.h\"\n#endif\n#include H\n__global__ void k(float* y) { static_assert(own "
        "== V); }");
  for (const std::string way : {R"(flags = ['-DH="v{V}.h"'])", R"(flags = ['-D', 'H="v{V}.h"'])",
                                R"(defines = { V = 'V', H = """[0, '"v1.h"', '"v2.h"'][V]""" })"}) {
    const Outcome checked = check("source = 'k.cu'\nparams = { V = [1, 2] }\n" + way);
    EXPECT_THAT(checked.out, AllOf(HasSubstr("compiled V=1"), HasSubstr("compiled V=2")))
        << way << checked.err;
  }
}

TEST_F(RealConfigs, ConditionsTakeTheRightBranch) {
  write("inc/tile.h", "");
  write("a.h", "");
  write("k.cu", R"(struct S { int tile; };
#if !__has_include(<tile.h>) || BIG != (tile > 1) || __has_include(H) != (tile == 1)
#error wrong branch
#endif
#if __has_include(H)
#include H
#endif
__global__ void k(float* y) { *y = tile; })");
  const Outcome checked = check(R"(source = 'k.cu'
compiler = 'nvrtc'
include_dirs = ['inc']
params = { tile = [1, 2] }
flags = ['-DBIG=(tile>1)', """-DH="{'a' if tile == 1 else 'absent'}.h" """])");
  EXPECT_THAT(checked.out, AllOf(HasSubstr("compiled tile=1"), HasSubstr("compiled tile=2"))) << checked.err;
}

TEST_F(RealConfigs, BracesOfCppStayInAFlag) {
  write("k.cu",
        "constexpr int a = 1, b = 2, p[] = P, q[] = Q, r[] = R, s[] = S;\n"
        "__global__ void k(float* y) { static_assert(p[1] == 2 && q[0] == 1 && r[1] == 8 && s[1] == 9); }");
  const Outcome checked = check(
      "source = 'k.cu'\nparams = { N = [8] }\n"
      "flags = ['-DP={a,b}', '-DQ={a}', '-DR={N,N}', '-DS={a,{max(N, 9)}}']");
  EXPECT_EQ(checked.code, 0) << checked.out << checked.err;
}

TEST_F(RealConfigs, ACandidateThatCompilesStandsInForTheReference) {
  write("k.cu", "__global__ void k(float* y) { static_assert(N % 2 == 0); *y = 1; }");
  EXPECT_EQ(check("source = 'k.cu'\nparams = { N = [1, 2, 3] }").code, 0);
  EXPECT_EQ(check("source = 'k.cu'\nparams = { N = [1, 3] }").code, 1);
  EXPECT_EQ(check("source = 'k.cu'\nparams = { N = [1, 2] }\ndefault = { N = 1 }").code, 1);
}

}  // namespace
}  // namespace tilesmith::test
