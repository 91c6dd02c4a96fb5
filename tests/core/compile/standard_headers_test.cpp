#include <fmt/format.h>

#include <cfloat>
#include <climits>
#include <cmath>

#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

class StandardHeaders : public WithCompiler {
 protected:
  static std::string includes(const std::vector<std::string>& headers) {
    return fmt::format("#include <{}>\n", fmt::join(headers, ">\n#include <"));
  }

  std::vector<std::string> files_of(const std::string& text) const {
    const Program made = program(text);
    std::vector<std::string> names;
    for (const auto& [name, contents] : made.sources->files) names.push_back(name);
    return names;
  }
};

TEST_F(StandardHeaders, CubOffersItsBlockAlgorithms) {
  EXPECT_EQ(
      errors_beside_k(
          "#include <cub/cub.cuh>\nstatic_assert(sizeof(cub::BlockReduce<float, 64>::TempStorage) > 0);"),
      "");
}

TEST_F(StandardHeaders, AParameterReplacesTheSourcesOwnDefinition) {
  EXPECT_EQ(errors_beside_k("#define TILE 16 /* by\nhand */\n  # define DEPTH \\\n 2\n#define TILES 3\n"
                            "static_assert(TILE == 64 && DEPTH == 5 && TILES == 3 && __LINE__ == 6);",
                            {{"TILE", "64"}, {"DEPTH", "5"}}),
            "");
}

constexpr const char* kUsesOfEveryHeader = R"cu(
struct Pair { char first; double second; };
static_assert(offsetof(Pair, second) == 8 && sizeof(std::uintptr_t) == 8 && UINT64_C(1) << 40 > UINT32_MAX);
static_assert(std::is_same_v<decltype(std::sqrt(1.F)), float> && std::is_same_v<decltype(std::sqrt(1)), double>);
static_assert(std::is_same_v<decltype(pow(1.F, 2.0)), double> && std::is_same_v<decltype(std::isnan(1.F)), bool>);
static_assert(std::is_same_v<decltype(std::fma(1.F, 1.F, 1.F)), float> && INFINITY > FLT_MAX && INT_MIN < 0);
static_assert(std::clamp(7, 1, 5) == 5 && std::min({3, 1, 2}) == 1 && std::max<std::size_t>(1, 2) == 2);
static_assert(std::tuple_size<std::tuple<int, int>>::value == 2 && CUDA_VERSION >= 12080);
__global__ void k(std::conditional_t<N == 3, T, void>* out, const __grid_constant__ CUtensorMap) {
  std::array<float, N> values{1, 2, 3};
  auto [low, high] = std::make_pair(std::fabs(values[0]), std::exp(std::get<1>(values)));
  std::swap(low, high);
  assert(low != high);
  std::memcpy(out, &low, sizeof low);
  std::printf("%d", std::abs(std::get<0>(std::make_tuple(-1, NAN))));
  using namespace std;
  out[1] = isnan(sqrt(low)) ? min(low, high) : max(numeric_limits<T>::lowest(), __half2float(__half(high)));
}
)cu";

TEST_F(StandardHeaders, MixWithTheToolkitsInEitherOrderAndIgnoreTheParameters) {
  std::vector<std::string> headers{"cstdint",
                                   "stdint.h",
                                   "cstddef",
                                   "stddef.h",
                                   "limits",
                                   "climits",
                                   "limits.h",
                                   "cfloat",
                                   "float.h",
                                   "cmath",
                                   "math.h",
                                   "type_traits",
                                   "utility",
                                   "algorithm",
                                   "array",
                                   "tuple",
                                   "cassert",
                                   "assert.h",
                                   "cstdio",
                                   "stdio.h",
                                   "cstdlib",
                                   "stdlib.h",
                                   "cstring",
                                   "string.h",
                                   "cuda.h",
                                   "cuda_runtime.h",
                                   "cuda_runtime_api.h",
                                   "device_launch_parameters.h",
                                   "cuda_fp16.h",
                                   "mma.h",
                                   "cuda_pipeline.h",
                                   "cooperative_groups.h",
                                   "cuda/std/cmath",
                                   "cuda/std/cstdint",
                                   "cuda/std/cfloat"};
  for (int order = 0; order < 2; ++order, std::reverse(headers.begin(), headers.end())) {
    const Program mixed = program(includes(headers) + kUsesOfEveryHeader,
                                  {{"T", "float"}, {"N", "3"}, {"x", "1"}, {"n", "2"}, {"digits", "4"}});
    EXPECT_EQ(compile_here(mixed).errors, "") << "from " << headers.front();
  }
}

TEST_F(StandardHeaders, ConstantsHaveTheHostsValues) {
  std::string text = includes({"cfloat", "climits", "cmath", "cstdint", "limits"});
  const auto expect = [&text]<class T>(const char* name, T value) {
    if constexpr (std::is_floating_point_v<T>) {
      text += fmt::format("static_assert({} == {:a} && sizeof({}) == {});\n", name, double{value}, name,
                          sizeof(T));
    } else {
      text += fmt::format("static_assert({} + 0ULL == {}ULL && ({} > 0) == {});\n", name, value + 0ULL, name,
                          value > 0);
    }
  };
#define SAME(constant) expect(#constant, constant);
  // clang-format off
#define SAME_LIMITS(type)                                                              \
  SAME(std::numeric_limits<type>::min()) SAME(std::numeric_limits<type>::max())        \
  SAME(std::numeric_limits<type>::lowest()) SAME(std::numeric_limits<type>::epsilon()) \
  SAME(std::numeric_limits<type>::digits) SAME(std::numeric_limits<type>::digits10)    \
  SAME(std::numeric_limits<type>::is_signed)
  SAME(FLT_MIN) SAME(FLT_MAX) SAME(FLT_EPSILON) SAME(FLT_TRUE_MIN) SAME(FLT_MANT_DIG) SAME(FLT_MIN_EXP)
  SAME(DBL_MIN) SAME(DBL_MAX) SAME(DBL_EPSILON) SAME(DBL_TRUE_MIN) SAME(DBL_MANT_DIG) SAME(DBL_MAX_EXP)
  SAME(SHRT_MIN) SAME(INT_MIN) SAME(UINT_MAX) SAME(LONG_MAX) SAME(LLONG_MIN) SAME(ULLONG_MAX)
  SAME(INT8_MIN) SAME(UINT16_MAX) SAME(INT32_MAX) SAME(INT64_MIN) SAME(UINT64_MAX) SAME(SIZE_MAX)
  SAME(M_E) SAME(M_LOG2E) SAME(M_LOG10E) SAME(M_LN2) SAME(M_LN10) SAME(M_PI) SAME(M_PI_2) SAME(M_PI_4)
  SAME(M_1_PI) SAME(M_2_PI) SAME(M_2_SQRTPI) SAME(M_SQRT2) SAME(M_SQRT1_2)
  SAME_LIMITS(bool) SAME_LIMITS(int8_t) SAME_LIMITS(uint16_t) SAME_LIMITS(int) SAME_LIMITS(unsigned)
  SAME_LIMITS(int64_t) SAME_LIMITS(const uint64_t) SAME_LIMITS(float) SAME_LIMITS(double)
  // clang-format on
#undef SAME_LIMITS
#undef SAME
                                      EXPECT_EQ(errors_beside_k(text), "");
}

TEST_F(StandardHeaders, WhatNvccGivesWithNoIncludeIsImplied) {
  EXPECT_EQ(errors_beside_k(
                "__device__ uint32_t f(uint n, float x) {\n"
                "  static_assert(std::is_same<int, int>::value && INT_MAX > 0);\n"
                "  return std::min(x, INFINITY) * M_PI + sqrt(n) + std::numeric_limits<float>::max();\n}",
                {{"T", "1"}, {"digits", "2"}}),
            "");
}

TEST_F(StandardHeaders, ASourceKeepsItsOwnDefinitions) {
  EXPECT_EQ(errors_beside_k(
                "typedef unsigned long uint64_t;\nconstexpr float M_PI = 3;\n"
                "#ifndef FLT_MAX\n#define FLT_MAX 1\n#endif\nstatic_assert(FLT_MAX + M_PI == uint64_t{4});"),
            "");
  EXPECT_EQ(
      errors_beside_k("#include <limits>\nstruct Own {};\n"
                      "namespace std { template <> struct numeric_limits<Own> { enum { digits = 5 }; }; }\n"
                      "static_assert(std::numeric_limits<Own>::digits == 5);"),
      "");
}

TEST_F(StandardHeaders, AssertFollowsNdebug) {
  EXPECT_EQ(errors_beside_k("#define NDEBUG\n#include <cassert>\n__device__ void f() { assert(unknown); }"),
            "");
  EXPECT_THAT(errors_beside_k("#include <cassert>\n__device__ void f() { assert(unknown); }"),
              HasSubstr("k.cu(2): error"));
}

TEST_F(StandardHeaders, OnlyThoseThatAreReachedAreAmongTheFiles) {
  EXPECT_THAT(files_of("__global__ void k(size_t n) {}"), ElementsAre("k.cu"));
  EXPECT_THAT(files_of("#include <cuda.h>"),
              ElementsAre("k.cu", "tilesmith/std/cstdint.cuh", "tilesmith/std/cuda.cuh"));
  write("include/cstdint", "");
  EXPECT_THAT(files_of("#include <cstdint>"), ElementsAre("../include/cstdint", "k.cu"));
}

TEST_F(StandardHeaders, ASlowOneCostsNothingIfOnlyHostCodeUsesIt) {
  const auto array_header = [this](const std::string& function) {
    return program("#include <array>\n" + function + " { std::array<int, 2> a; }")
        .sources->files.at("tilesmith/std/array.cuh");
  };
  EXPECT_THAT(array_header("int main()"), Not(HasSubstr("#include")));
  EXPECT_THAT(array_header("__global__ void k()"), HasSubstr("#include"));
}

TEST_F(StandardHeaders, APluginsFilesCanIncludeThem) {
  Program plugin = program("");
  plugin.sources = std::make_shared<const Sources>(
      pick_sources("k.cu", {{"k.cu", "#include <cstdint>\n__global__ void k(std::uint8_t) {}"}}));
  EXPECT_EQ(compile_here(plugin).errors, "");
}

}  // namespace
}  // namespace tilesmith::test
