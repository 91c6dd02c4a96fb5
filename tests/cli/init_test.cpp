#include <boost/algorithm/string/replace.hpp>

#include "core/compile/toolkit.hpp"
#include "core/config/toml.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

/// The edits that the tutorial makes to the config of examples/saxpy/saxpy.cu.
std::string with_tutorial_edits(std::string config) {
  boost::replace_first(config, "ITEMS = [4]", "ITEMS = [1, 2, 4, 8]");
  boost::replace_first(config, "ceil_div(n, BLOCK)", "ceil_div(n, BLOCK * ITEMS)");
  boost::replace_first(config, "# reference =", "reference =");
  return config;
}

class Init : public OnTestDevice {
 protected:
  Outcome init(const std::string& source, std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {"init", write("k.cu", source), "--out", path("k.toml")});
    return tilesmith(more);
  }

  /// The table that `init` writes, which must compile and fit the kernel.
  Json table(const std::string& source, const std::vector<std::string>& more = {}) const {
    const Outcome outcome = init(source, more);
    EXPECT_EQ(outcome.code, 0) << outcome.err;
    const Outcome checked = tilesmith({"check", path("k.toml"), "--compile", "1"});
    EXPECT_EQ(checked.code, 0) << checked.out << checked.err << read("k.toml");
    return written("k.toml");
  }

  Json written(const std::string& name) const { return parse_toml(read(name), name).root["kernel"][0]; }

  static std::vector<std::string> column(const Json& args, const std::string& key) {
    std::vector<std::string> values;
    for (const Json& arg : args) values.push_back(arg.value(key, ""));
    return values;
  }
};

TEST_F(Init, ThreeEditsGiveAVerifiedKernelAndNoneAnUnverifiedOne) {
  ASSERT_EQ(tilesmith({"init", source_path("examples/saxpy/saxpy.cu"), "--out", path("k.toml")}).code, 0);
  const Outcome guessed = tune(read("k.toml"), {"--max-trials", "2"});
  ASSERT_EQ(guessed.code, 0) << guessed.err;
  EXPECT_EQ(guessed.problem()["checked_against"], "each other");
  EXPECT_EQ(tilesmith({"export", path("run"), "--out", path("lib"), "--json"}).json()["verified"], false);

  const Outcome edited = tune(with_tutorial_edits(read("k.toml")), {"--max-trials", "2"});
  ASSERT_EQ(edited.code, 0) << edited.err;
  EXPECT_EQ(edited.problem()["checked_against"], "reference");
}

TEST_F(Init, TypesComeFromTheCompiler) {
  const Json kernel = table(R"(
    #include <cuda_fp16.h>
    using real = double;
    enum class Mode : short { a, b };
    __constant__ float taps[2][3];
    extern "C" __global__ void __launch_bounds__(512) k(size_t n, Mode mode, real a, bool, const uchar4* __restrict__ in,
                                 const __half2 x[], unsigned* sums, float (*rows)[3]) {
      sums[threadIdx.x] += in[0].x;
      rows[0][0] = taps[1][n];
    })");
  EXPECT_THAT(column(kernel["args"], "name"),
              ElementsAre("n", "mode", "a", "arg4", "in", "x", "sums", "rows", "taps"));
  EXPECT_THAT(column(kernel["args"], "type"),
              ElementsAre("u64", "i16", "f64", "bool", "u8", "f16", "u32", "f32", "f32"));
  EXPECT_THAT(column(kernel["args"], "role"), ElementsAre("", "", "", "", "in", "in", "inout", "inout", ""));
  EXPECT_EQ(kernel["args"][4]["shape"], Json::parse(R"(["n", 4])"));
  EXPECT_EQ(kernel["args"][8]["shape"], Json::parse("[2, 3]"));
  EXPECT_EQ(kernel["args"][8]["constant"], "taps");
}

TEST_F(Init, AGivenMacroCanSpellAnInclude) {
  write("single.h", "using real = float;");
  write("double.h", "using real = double;");
  const Json kernel =
      table("#ifndef H\n#define H \"single.h\"\n#endif\n#include H\n__global__ void k(real* y) { *y = 1; }",
            {"-D", "H=\"double.h\""});
  EXPECT_THAT(column(kernel["args"], "type"), ElementsAre("f64"));
}

TEST_F(Init, EachGuessIsMarked) {
  const Json summary = init(R"(
    __global__ void k(int rows, int cols, float a, const float* x, float* y) {
      extern __shared__ float tile[];
      y[threadIdx.y * cols + threadIdx.x] = a * x[0];
    })",
                            {"--json"})
                           .json();
  const Json kernel = written("k.toml");
  EXPECT_EQ(kernel["grid"], Json::parse(R"x(["ceil_div(cols, BLOCK_X)", "ceil_div(rows, BLOCK_Y)"])x"));
  EXPECT_EQ(kernel["args"][4]["role"], "out");
  EXPECT_FALSE(kernel.contains("reference"));
  // From `problem` to `shared_memory`, and the last three arguments.
  EXPECT_EQ(summary["guesses"], Json::parse("[6, 7, 8, 9, 10, 11, 15, 16, 17]"));
}

TEST_F(Init, WhatCannotBeGuessedStopsTheConfig) {
  const Json summary = init(R"(
    struct Pair { int a, b; };
    __global__ void k(Pair p, void* raw, float*** table, cudaTextureObject_t image, float3 v, float* y) {})",
                            {"--json"})
                           .json();
  EXPECT_EQ(summary["to_fill_in"], Json::parse("[12, 13, 14, 15, 16]"));
  const Outcome checked = tilesmith({"check", path("k.toml")});
  EXPECT_EQ(checked.code, 2);
  EXPECT_THAT(checked.err, HasSubstr("k.toml:12"));
}

TEST_F(Init, ListsTheKernelsAndPicksOne) {
  const std::string source = R"(
    __global__ void first(float* y);
    __global__ void first(float* y) {}
    namespace a::b { namespace { __global__ void twice(int* y) {} } }
    __global__ void same(float* y) {}
    __global__ void same(double* y, int n = 1) {}
    #define MAKE(name) __global__ void name(short* y) {}
    MAKE(made))";
  const Json kernels = init(source, {"--json"}).json()["kernels"];
  EXPECT_THAT(column(kernels, "name"), ElementsAre("first", "a::b::twice", "same", "same"));
  EXPECT_EQ(kernels[0]["place"], "k.cu:3");
  EXPECT_EQ(kernels[0]["chosen"], true);
  EXPECT_EQ(table(source, {"--kernel", "twice"})["entry"], "a::b::twice");
  EXPECT_EQ(table(source, {"--kernel", "4"})["args"][0]["type"], "f64");
  EXPECT_EQ(table(source, {"--kernel", "made"})["args"][0]["type"], "i16");
  EXPECT_THAT(init(source, {"--kernel", "same"}).err, HasSubstr("3 for same at k.cu:5, or 4 for"));
  EXPECT_THAT(init(source, {"--kernel", "frist"}).err, HasSubstr("no kernel 'frist'; did you mean 'first'?"));
  EXPECT_EQ(init(source, {"--kernel", "5"}).code, 2);
}

TEST_F(Init, TemplateArgumentsComeFromTheUserThenTheSourceThenAGuess) {
  const std::string source = R"(
    template <class T, int TILE, bool FAST = true, class Sum = T>
    __global__ void k(T* y) { static_assert(TILE % 16 == 0); }
  )";
  Json kernel = table(source);
  EXPECT_EQ(kernel["entry"], "k<float, {TILE}, {FAST}>");
  EXPECT_EQ(kernel["default"], Json::parse(R"({"TILE": 32, "FAST": true, "BLOCK": 256})"));
  EXPECT_EQ(init(source, {"--json"}).json()["guessed_values"], Json::array({"T", "TILE"}));

  const std::string launched =
      source + "void run(double* y) { const int kTile = 48; k<double, kTile><<<1, 1>>>(y); }";
  kernel = table(launched);
  EXPECT_EQ(kernel["args"][0]["type"], "f64");
  EXPECT_EQ(kernel["default"]["TILE"], 48);
  EXPECT_EQ(table(launched, {"-DTILE=16"})["default"]["TILE"], 16);
  EXPECT_EQ(table(launched, {"--kernel", "k<unsigned, 64, false>"})["args"][0]["type"], "u32");
}

TEST_F(Init, TheLaunchBoundIsTheBlocksSize) {
  const Json kernel = table("template <int B = 96> __global__ void __launch_bounds__(B) k(float* y) {}");
  EXPECT_EQ(kernel["block"], Json::array({"B"}));
  EXPECT_THAT(read("k.toml"), HasSubstr("block = [96] }"));
}

TEST_F(Init, AnEnumIsTunedAsANumber) {
  const Json kernel =
      table("namespace n { enum class Mode { a, b }; template <Mode M> __global__ void k(float* y) {} }");
  EXPECT_EQ(kernel["entry"], "n::k<n::Mode({M})>");
  EXPECT_EQ(kernel["params"]["M"], Json::array({0}));
}

TEST_F(Init, TheCompilerTellsWhatATemplateTakes) {
  Json kernel = table(R"(
    struct Tile { enum Order { rows, columns }; };
    using Flag = bool;
    template <class T> concept Whole = T(1) / T(2) == 0;
    constexpr int kWidth = 3 * 16;
    template <Whole T, Tile::Order ORDER, Flag FAST, auto DEPTH, unsigned WIDTH = kWidth> __global__ void k(T* y) {})");
  EXPECT_EQ(kernel["entry"], "k<int, Tile::Order({ORDER}), {FAST}, {DEPTH}, {WIDTH}>");
  EXPECT_EQ(kernel["default"],
            Json::parse(R"({"ORDER": 0, "FAST": false, "DEPTH": 4, "WIDTH": 48, "BLOCK": 256})"));
  kernel = table("#define MAKE(name) template <class T, int N> __global__ void name(T* y) {}\nMAKE(k)",
                 {"--kernel", "k"});
  EXPECT_EQ(kernel["entry"], "k<float, {TEMPLATE_2}>");
}

TEST_F(Init, NvccTellsWhatALaunchDeducesAndLinksWhatIsMissing) {
  if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  EXPECT_EQ(table(R"(
    template <int N> struct Size { static constexpr int value = N; };
    template <class Tile> __global__ void k(Tile, float* y) { y[Tile::value] = 0; }
    void run(float* y) { k<<<1, 1>>>(Size<3 * 16>{}, y); })")["entry"],
            "k<Size<48>>");
  write("curve.cu", "__device__ float curve(float v) { return v * v; }");
  const Json files =
      table("__device__ float curve(float);\n__global__ void k(float* y) { *y = curve(*y); }")["source"];
  EXPECT_EQ(files, Json::array({path("k.cu"), path("curve.cu")}));
}

TEST_F(Init, PartsComplexNumbersAndIndirectReadsAreGuessed) {
  const Json args = table(R"(
    namespace my { template <class T> struct complex { T re, im; }; }
    __device__ __noinline__ float at(cudaTextureObject_t t) { return tex1Dfetch<float>(t, _N_); }
    __global__ void k(int n, const my::complex<double>* x, float* parts, cudaTextureObject_t t) {
      parts[blockIdx.x] = x->re + at(t);
    })")["args"];
  EXPECT_THAT(column(args, "type"), ElementsAre("i32", "f64", "f32", "f32", "texture"));
  EXPECT_EQ(args[1]["shape"], Json::array({"n", 2}));
  EXPECT_EQ(args[2]["shape"], Json::array({"ceil_div(n, BLOCK)"}));
  EXPECT_EQ(args[2]["combine"], "sum");
}

TEST_F(Init, PartsSayHowTheyAreCombined) {
  EXPECT_EQ(table("__global__ void block_max(float* y) { y[blockIdx.x] = 1; }")["args"][0]["combine"], "max");
  EXPECT_THAT(read("k.toml"), HasSubstr(R"("sum", "max" or "min")"));
  // It writes to the grid's barrier as grid.sync() does, whose header takes a second to compile.
  const Json capped = table(R"(__global__ void k(float* y) {
      unsigned barrier;
      asm("mov.u32 %0, %%envreg1;" : "=r"(barrier));
      *(int*)(size_t)barrier = 1;
      y[blockIdx.x] = 1;
    })")["args"][0];
  EXPECT_EQ(std::tuple(capped["role"], capped["fill"]), std::tuple(Json("inout"), Json("zeros")));
}

TEST_F(Init, AKernelNamedLikeAMathFunctionGetsACastAndItsTextureItsChannels) {
  const Json kernel =
      table("__global__ void norm(cudaTextureObject_t t, float* y) { *y = tex1Dfetch<float4>(t, 0).z; }");
  EXPECT_THAT(kernel["entry"].get<std::string>(), ::testing::StartsWith("(void (*)("));
  EXPECT_EQ(kernel["args"][0]["shape"], Json::array({"n", 4}));
  EXPECT_EQ(kernel["args"][1]["channels"], 4);
  EXPECT_THAT(init("__global__ void k(cudaSurfaceObject_t s) { surf1Dwrite(1, s, 0); }").err,
              HasSubstr("surfaces are not supported"));
}

TEST_F(Init, AMacroThatWasNotReadIsNotTheKernelsName) {
  EXPECT_THAT(init("#include <torch/all.h>\n__global__ void C10_LAUNCH_BOUNDS_1(256) k(float* y) {}").err,
              HasSubstr("k.cu: k does not compile"));
}

TEST_F(Init, AStubForOlderGpusIsNoSecondKernel) {
  const Json kernel = table(
      "#if __CUDA_ARCH__ < 800\n__global__ void k(float* y) {}\n#else\n"
      "__global__ void k(float* y) { y[threadIdx.y] = 0; }\n#endif\n",
      {"--kernel", "k"});
  EXPECT_EQ(std::tuple(kernel["entry"], kernel["block"].size()), std::tuple(Json("k"), 2));
}

TEST_F(Init, TexturesAndTablesAreGuessed) {
  const Json kernel = table(
      "__global__ void k(int width, int height, unsigned long long image, float** rows) { **rows = "
      "tex2D<int>(image, 0, 0); }");
  EXPECT_THAT(column(kernel["args"], "type"), ElementsAre("i32", "i32", "i32", "texture", "f32", "pointers"));
  EXPECT_EQ(kernel["args"][2]["shape"], Json::array({"height", "width"}));
}

TEST_F(Init, MacrosBecomeParametersOnlyWhereThatKeepsTheirMeaning) {
  fs::create_directory(path("include"));
  write("include/k.cuh",
        "#ifndef K_H\n#define K_H\n#ifndef UNROLL\n#define UNROLL 2\n#endif\n#define WARP 32\n#endif\n");
  const Json kernel = table(R"(
    #include <k.cuh>
    #define THREADS (96)
    #define UNUSED 5
    #if !defined(STAGED)
    #define STAGED 0
    #endif
    #ifdef DEBUG
    #define SKIP 1
    #endif
    __device__ int step() { return UNROLL * WARP * THREADS; }
    __global__ void k(int n, REAL* y) {
    #if STAGED
      n += SKIP;
    #endif
      const REAL one = 1;
      y[step() * ITEMS] = one;
    })",
                            {"-I", path("include")});
  EXPECT_EQ(kernel["params"],
            Json::parse(R"({"UNROLL": [2], "THREADS": [64, 96, 128, 256, 512], "STAGED": [0],
                                             "REAL": ["float"], "ITEMS": [4]})"));
  EXPECT_EQ(kernel["block"], Json::array({"THREADS"}));
  EXPECT_EQ(kernel["default"]["THREADS"], 96);
}

TEST_F(Init, ItsOwnNamesAvoidThoseOfTheSourceAndOfExpressions) {
  const Json kernel =
      table("constexpr int BLOCK = 3;\n__global__ void k(int in, int min, float* n) { n[BLOCK] = in; }");
  EXPECT_EQ(kernel["block"], Json::array({"BLOCK_"}));
}

TEST_F(Init, ASourceThatDoesNotCompileGivesItsErrorAndNoConfig) {
  for (const auto& [source, message] :
       {std::pair("__global__ void k(float* y) {\n  int i = 0;\n  y[idx] = 1;\n}",
                  "k.cu(3): error: identifier \"idx\""),
        {"#include \"lost.h\"\n__global__ void k(float* y) {}", "lost.h"},
        {"__global__ void k(float* y) {", "it does not compile"},
        {"__device__ void f() {}", "no __global__ function"}}) {
    const Outcome outcome = init(source, {"--json"});
    EXPECT_EQ(outcome.code, 2);
    EXPECT_THAT(outcome.json()["error"].get<std::string>(), HasSubstr(message));
    EXPECT_FALSE(fs::exists(path("k.toml")));
  }
}

TEST_F(Init, ReplacesOnlyItsOwnUneditedConfig) {
  const std::string source = "__global__ void k(float* y) {}";
  ASSERT_EQ(init(source).code, 0);
  EXPECT_EQ(init(source, {"-DX=1"}).code, 0);
  const std::string edited = read("k.toml") + "# Mine.\n";
  write("k.toml", edited);
  EXPECT_EQ(init(source).code, 2);
  EXPECT_EQ(read("k.toml"), edited);
  EXPECT_EQ(tilesmith({"init", path("k.cu"), "--out", path("k.cu")}).code, 2);
  EXPECT_EQ(read("k.cu"), source);
}

TEST_F(Init, AnOddPathStaysTextAndLeadsFromTheConfig) {
  const std::string folder = "a \"b\" \\ é\n[x] # GUESS";
  fs::create_directory(path(folder));
  const fs::path source = write(folder + "/it's {1}.cu", "__global__ void k(float* y) {}");
  ASSERT_EQ(tilesmith({"init", fs::relative(source), "--out", path("new/k.toml")}).code, 0);
  EXPECT_EQ(written("new/k.toml")["source"], "../" + folder + "/it's {1}.cu");
  EXPECT_EQ(tilesmith({"check", path("new/k.toml"), "--compile", "1"}).code, 0);
}

using GpuInit = OnGpu;

TEST_F(GpuInit, TheTutorialsEditsVerifyAndAWrongGridDoesNot) {
  ASSERT_EQ(tilesmith({"init", source_path("examples/saxpy/saxpy.cu"), "--out", path("k.toml")}).code, 0);
  const std::string config = with_tutorial_edits(read("k.toml"));
  const Outcome right = tune(config);
  ASSERT_EQ(right.code, 0) << right.err;
  EXPECT_EQ(right.problem()["checked_against"], "reference");
  EXPECT_EQ(right.problem()["trials"]["wrong"], 0);
  EXPECT_EQ(tune(boost::replace_first_copy(config, "BLOCK * ITEMS", "2 * BLOCK * ITEMS")).code, 1);
}

}  // namespace
}  // namespace tilesmith::test
