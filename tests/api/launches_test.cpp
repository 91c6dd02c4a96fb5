// What the driver is asked for when a winner needs more than a plain launch, and the configs that are
// refused.
#include <dlfcn.h>
#include <fmt/format.h>

#include <bit>
#include <tilesmith/tilesmith.hpp>

#include "core/compile/toolkit.hpp"
#include "tests/support/fake_driver.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::IsSupersetOf;

class SpecialLaunches : public OnTestDevice {
 protected:
  SpecialLaunches() {
    for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  }
  ~SpecialLaunches() override {
    for (const auto& [name, value] : variables) ::unsetenv(name.c_str());
  }

  static void* address(std::uint64_t bits) { return std::bit_cast<void*>(bits); }

  /// A kernel whose last argument is `y`.
  std::string config(const std::string& source, const std::string& args,
                     const std::string& keys = "grid = [1]", const std::string& y = "shape = ['n']") const {
    write("k.cu", source);
    return fmt::format(
        "[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = 'k'\nproblem = {{ n = 64 }}\ndynamic = "
        "'n'\nany_size = true\nblock = [32]\n{}\n"
        "args = [{} {{ name = 'y', type = 'f32', role = 'out', {} }}]\n",
        keys, args, y);
  }

  api::Layer load(const std::string& text) {
    const Outcome tuned = tune(text);
    EXPECT_EQ(tuned.code, 0) << tuned.err << tuned.out;
    void* fake = dlopen((build_dir() / "tests/fake_driver/libcuda.so.1").c_str(), RTLD_NOW);
    driver = reinterpret_cast<FakeDriver* (*)()>(dlsym(fake, "fake_driver"))();
    *driver = {};
    return api::load(path("run"), {.cache_dir = path("cache")}).layer("k");
  }

  std::string refusal(const std::string& text) const {
    const Outcome checked = tilesmith({"check", write("c.toml", text), "--compile", "1"});
    return checked.code == 0 ? "accepted" : checked.out + checked.err;
  }

  FakeDriver* driver = nullptr;
};

// The fake GPU runs 40 blocks at once.
TEST_F(SpecialLaunches, ACooperativeGridMustFitOrBeCapped) {
  const std::string source =
      "#include <cooperative_groups.h>\n__global__ void k(float* y) { "
      "cooperative_groups::this_grid().sync(); }";
  const api::Layer exact = load(config(source, "", "grid = ['ceil_div(n, 32)']"));
  exact.run(40 * 32L, {address(0x1000)}, nullptr, nullptr);
  EXPECT_EQ(std::tie(driver->launches.at(0).grid, driver->launches.at(0).cooperative), std::tuple(40, true));
  EXPECT_EQ(exact.match(40 * 32L + 1), api::Match::none);

  const api::Layer capped = load(config(source, "", "grid = ['ceil_div(n, 32)', 3]\ncap_grid = true"));
  for (const int n : {64, 6400}) capped.run(n, {address(0x1000)}, nullptr, nullptr);
  EXPECT_EQ(std::tie(driver->launches.at(0).grid, driver->launches.at(1).grid), std::tuple(2, 13));
}

TEST_F(SpecialLaunches, AKernelThatLaunchesOthersIsLinkedAndGetsRoom) {
  if (toolkit().nvcc.empty()) GTEST_SKIP() << "nvcc is not installed";
  const std::string source =
      "__global__ void child(float* y) {}\n__global__ void k(float* y) { child<<<1, 1>>>(y); }";
  const api::Layer layer = load(config(source, "", "grid = [1]\ndevice_launches = '1000 * n'"));
  EXPECT_THAT(driver->log, Contains("room for 64000 launches"));
  EXPECT_EQ(std::tuple(layer.match(63), layer.match(65)), std::tuple(api::Match::near, api::Match::none));
}

TEST_F(SpecialLaunches, ATextureIsMadeOnceForABufferAndCopiedOnlyIfItMustBe) {
  const api::Layer layer = load(config(
      "__global__ void k(cudaTextureObject_t a, cudaTextureObject_t b, float* y) { *y = tex1Dfetch<float>(a, "
      "0) + tex2D<float4>(b, 0, 0).w; }",
      "{ name = 'a', type = 'f32', shape = ['n'] }, { name = 'texels', type = 'u8', shape = [3, 'n', 4] },"
      "{ name = 'b', type = 'texture', buffer = 'texels', channels = 4, filter = 'linear', address = "
      "['border', 'wrap'], normalized_coordinates = true, normalized_values = true },"));
  const auto calls_of = [&](int n, std::uint64_t a) {
    driver->log.clear();
    layer.run(n, {address(a), address(0x2000), address(0x40000)}, nullptr, nullptr);
    return driver->log;
  };
  EXPECT_THAT(calls_of(64, 0x1000),
              ElementsAre("texture of 256 bytes at 1000, 1 of 20, modes 111, filter 0, flags 0",
                          "texture of 64 x 3 by 256 at 2000, 4 of 1, modes 031, filter 1, flags 2"));
  EXPECT_THAT(driver->launches.at(0).arguments, ElementsAre(1, 2, 0x40000));
  EXPECT_THAT(calls_of(64, 0x1000), ElementsAre());
  const std::string box = "copy 3 x 1 rows of 20 bytes, 20 apart, from 2000";
  EXPECT_THAT(calls_of(5, 0x1010), IsSupersetOf<std::string>({"copy 20 from 1010 to a000",
                                                              "array of 5 x 3 x 0, 4 of 1, flags 0", box}));
  EXPECT_THAT(calls_of(5, 0x1010), ElementsAre("copy 20 from 1010 to a000", box));

  driver->is_capturing = true;
  calls_of(8, 0x1000);
  driver->is_capturing = false;
  for (int n = 100; n < 1000; ++n) calls_of(n, 0x1000);
  EXPECT_LT(driver->textures.size(), 300);
  EXPECT_THAT(driver->textures, IsSupersetOf({5, 6})) << "a graph may still read these";
}

TEST_F(SpecialLaunches, ATableIsWrittenIntoTheWorkspace) {
  const api::Layer layer = load(config(
      "__global__ void k(const float* const __restrict__* rows, float* y) {}",
      "{ name = 'x', type = 'f32', shape = ['n', 3] }, { name = 't', type = 'pointers', rows = 'x' },"));
  EXPECT_GE(layer.workspace_size(100), 800);
  layer.run(100, {address(0x1000), address(0x4000)}, address(0x8000), nullptr);
  EXPECT_EQ(driver->launches.at(0).symbol, "write_pointer_table");
  EXPECT_THAT(driver->launches.at(1).arguments, ElementsAre(0x8000, 0x4000));
}

TEST_F(SpecialLaunches, AnExportHasTheWinnersShape) {
  const std::string keys =
      "params = { ITEMS = [1, 4] }\nportable = { ITEMS = 1 }\ngrid = ['ceil_div(n, 32 * ITEMS)']";
  const api::Layer layer = load(config("__global__ void k(float time, float* y) {}",
                                       "{ name = 'time', type = 'f32', value = '100 / ITEMS' },", keys,
                                       "shape = ['ceil_div(n, 32 * ITEMS)']"));
  EXPECT_EQ(layer.match(64, 4), api::Match::none) << "the portable kernel would write more";
  ASSERT_EQ(tilesmith({"export", path("run"), "--out", path("lib")}).code, 0);
  EXPECT_THAT(read("lib/include/lib.h"), ::testing::ContainsRegex(R"(y +out +f32\[[^]]*128)"));
}

TEST_F(SpecialLaunches, ATextureHasTheChannelsThatAreUsed) {
  const auto verdict = [this](const char* read, const char* buffer, const std::string& keys = "grid = [1]") {
    return refusal(
        config(fmt::format("__global__ void k(cudaTextureObject_t t, float* y) {{ *y = {}; }}", read),
               fmt::format("{{ name = 't', {} }},", buffer), keys));
  };
  const char *third = "tex1Dfetch<float>(t, 1) + tex1Dfetch<float4>(t, 0).z",
             *flat = "type = 'f32', shape = [32]";
  EXPECT_THAT(verdict(third, flat), HasSubstr("at least 4 channels, but has 1"));
  EXPECT_EQ(verdict(third, "type = 'f32', shape = [8, 4]"), "accepted");
  EXPECT_THAT(verdict("tex2D<float4>(t, 0, 0).w", "type = 'u8', shape = [8, 8, 2]"), HasSubstr("but has 2"));
  EXPECT_THAT(verdict("tex2Dgather<float4>(t, 0, 0, 1).x", "type = 'f32', shape = [8, 8]"),
              HasSubstr("at least 2 channels"));
  EXPECT_EQ(verdict("tex1Dfetch<int2>(t, 0).y", "type = 'f64', shape = [32]"), "accepted");
  EXPECT_EQ(verdict("tex1Dfetch<float>(t, 0)", flat, "grid = [1]\nflags = ['-G']"), "accepted");
  EXPECT_THAT(verdict("surf2Dread<float>(t, 0, 0)", "type = 'u64', value = 0"),
              HasSubstr("surfaces are not supported"));
}

TEST_F(SpecialLaunches, WhatCannotBeReadOneWayIsRefused) {
  const std::string fetch =
      "__global__ void k(cudaTextureObject_t t, float* y) { *y = tex1Dfetch<float>(t, 0); }";
  const std::string table = "__global__ void k(float** t, float* y) {}",
                    plain = "__global__ void k(float* y) {}";
  const auto buffer = [](const char* type, const char* shape) {
    return fmt::format("{{ name = 'x', type = '{}', shape = [{}] }},", type, shape);
  };
  const auto texture = [&](const char* type, const char* keys) {
    return buffer(type, "8") + fmt::format("{{ name = 't', type = 'texture', buffer = 'x'{} }},", keys);
  };
  EXPECT_THAT(refusal(config(fetch, buffer("f32", "8, 4"))),
              AllOf(HasSubstr("takes a texture"), HasSubstr("`channels`")));
  EXPECT_THAT(refusal(config(fetch, "{ name = 't', type = 'u64', value = 1 },")),
              HasSubstr("takes a texture"));
  EXPECT_THAT(refusal(config(fetch, texture("i32", ""))), HasSubstr("read as floats, but 'x' is i32"));
  EXPECT_THAT(refusal(config(fetch, texture("f32", ", filter = 'linear'"))),
              HasSubstr("tex1Dfetch reads it"));
  EXPECT_THAT(refusal(config(fetch, texture("f32", ", address = 'wrap'"))),
              HasSubstr("needs normalized_coordinates"));
  EXPECT_THAT(refusal(config(fetch, texture("f32", ", channels = 4"))), HasSubstr("last axis of 'x'"));
  EXPECT_THAT(refusal(config("struct P { cudaTextureObject_t t; };\n"
                             "__global__ void k(P p, float* y) { *y = tex1Dfetch<float>(p.t, 0); }",
                             buffer("f32", "8") + "{ name = 'p', type = 'struct', fields = ['x'] },")),
              HasSubstr("reads a texture in the struct 'p'"));
  EXPECT_THAT(refusal(config(table, buffer("f32", "2, 8"))), HasSubstr(R"(type = "pointers", rows = "x")"));
  EXPECT_THAT(
      refusal(config(table, buffer("f64", "2, 8") + "{ name = 't', type = 'pointers', rows = 'x' },")),
      HasSubstr("points to 'x', of type f64"));
  const std::string keys = "params = { B = [2, 4] }\ngrid = [1]";
  EXPECT_THAT(refusal(config(plain, "", keys, "shape = ['n + B']")), HasSubstr("`checked_shape`"));
  EXPECT_THAT(refusal(config(plain, "", "params = { B = [1, 4] }\ngrid = [1]", "shape = ['n', 'B']")),
              HasSubstr("`checked_shape`"));
  EXPECT_EQ(refusal(config(plain, "", "params = { B = [0, 4] }\nconstraints = ['B > 0']\ngrid = ['n // B']",
                           "shape = ['n // B']")),
            "accepted");
  EXPECT_THAT(refusal(config(plain, buffer("f32", "'B'"), keys)),
              HasSubstr("all candidates share this input"));
}

}  // namespace
}  // namespace tilesmith::test
