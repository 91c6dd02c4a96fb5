#include "core/base/lists.hpp"
#include "core/compile/compiler.hpp"
#include "core/compile/standalone.hpp"
#include "core/kernel/limits.hpp"
#include "tests/support/with_compiler.hpp"

namespace tilesmith::test {
namespace {

class Compiling : public WithCompiler {
 protected:
  CompileOptions options() const {
    return {.worker = real_environment().worker, .cache_dir = path("cache"), .processes = 1};
  }

  /// A stand-in for the compiler that runs a shell command.
  fs::path fake_worker(const std::string& command) const {
    fs::permissions(write("worker", "#!/bin/sh\n" + command + "\n"), fs::perms::owner_all);
    return path("worker");
  }
};

TEST_F(Compiling, ShortMacroNamesReachTheSourceButNotTheToolkit) {
  const Compiled compiled = compile_here(
      program("#include <mma.h>\n__global__ void k() { static_assert(m == 3 && sizeof(T) == 2); }",
              {{"m", "3"}, {"T", "__half"}}));
  EXPECT_TRUE(compiled.binary) << compiled.errors;
}

TEST_F(Compiling, NoHeaderGetsPastTheKey) {
  // This one is in the working folder, where the compiler would look.
  EXPECT_THAT(errors_beside_k("#include \"core/measure/verify/inspector_types.hpp\""),
              HasSubstr("add its folder to include_dirs"));
  EXPECT_THAT(errors_beside_k("#define NAME \"core/base/error.hpp\"\n#include NAME"),
              HasSubstr("cannot find"));
  EXPECT_THAT(errors_beside_k("#include NAME", {{"NAME", "\"core/base/error.hpp\""}}),
              HasSubstr("cannot find NAME"));
  EXPECT_EQ(errors_beside_k("#if 0\n#include <windows.h>\n#endif"), "");
}

TEST_F(Compiling, IncludesResolveAsNvccWouldAndCountInTheKey) {
  write("src/same.h", "#pragma once\nconstexpr int outer = 1;\n");
  write("include/lib/same.h", "\xEF\xBB\xBF#pragma once\r\nconstexpr int inner = 2;\r\n");
  write(
      "include/lib/top.h",
      " # include \"same.h\" // beside it\n#include \"../lib/same.h\"\n#if 0\n#include <absent.h>\n#endif\n");
  const std::string text =
      "#include \"same.h\"\n#include <lib/top.h>\n__global__ void k() { static_assert(outer + inner == 3); }";
  const Program before = program(text);
  const Compiled compiled = compile_here(before);
  EXPECT_TRUE(compiled.binary) << compiled.errors;

  write("include/lib/same.h", "\n\nbroken");
  EXPECT_NE(program(text).key(), before.key());
  EXPECT_THAT(compile_here(program(text)).errors, HasSubstr("lib/same.h(3): error"));
}

TEST_F(Compiling, ErrorsPointAtTheUsersFileAndLine) {
  write("src/a.cuh", "#include <vector>\n#include \"deep/b.cuh\"\n");
  write("src/deep/b.cuh",
        "#include <cmath>\nvoid host() {\n  std::vector<int> v;\n}\n__device__ int f() { return oops; }\n");
  EXPECT_THAT(errors_beside_k("#include \"a.cuh\""),
              ::testing::StartsWith("deep/b.cuh(5): error: identifier \"oops\""));
  const std::string broken = compile_here(program("\n__global__ void k(Real) {}", {{"N", "1"}})).errors;
  EXPECT_THAT(broken, ::testing::StartsWith("k.cu(2): error"));
  EXPECT_THAT(broken, Not(HasSubstr("tilesmith")));
}

TEST_F(Compiling, AWrongEntryIsToldWhichKernelsExist) {
  const std::map<std::string, std::string> cases{
      {"sim::relaxx<2>",
       "`entry` is 'sim::relaxx<2>', but k.cu has no such kernel; did you mean 'sim::relax'?"},
      {"relax<2>", "did you mean 'sim::relax'?"},
      {"helper", "use one of: fill, sim::relax, twice"},
      {"sim::relax<2, 3>", "check its template arguments"},
      {"twice", "pick one with a cast"},
      {"(void (*)(int*))twice", ""}};
  Program kernels = program(
      "namespace sim { template <int N> __global__ void __launch_bounds__(32) relax() {} }\n"
      "extern \"C\" __global__ void fill() {}\n__device__ void helper() {}\n"
      "__global__ void twice(int*) {}\n__global__ void twice(float*) {}");
  for (const auto& [entry, message] : cases) {
    kernels.entries = {"fill", entry};
    const Compiled compiled = compile_here(kernels);
    EXPECT_THAT(compiled.errors, HasSubstr(message));
    EXPECT_EQ(compiled.binary.has_value(), message.empty()) << compiled.errors;
  }
}

TEST_F(Compiling, SymbolsGetTheirLoweredNames) {
  Program constant = program("namespace sim { __constant__ float coeffs[4]; }\n__global__ void k() {}");
  constant.symbols = {"sim::coeffs"};
  const Binary binary = CompilePool(options()).submit(constant).get().binary.value();
  EXPECT_EQ(binary.symbols.at("sim::coeffs"), "_ZN3sim6coeffsE");
  constant.symbols = {"coeffs"};
  EXPECT_THAT(compile_here(constant).errors, HasSubstr("k.cu has no __constant__ variable 'coeffs'"));
}

TEST_F(Compiling, AVirtualTargetGivesPtx) {
  Program portable = program("__global__ void k() {}");
  portable.target = "compute_80";
  const Binary binary = compile_here(portable).binary.value();
  const std::string ptx(binary.cubin.begin(), binary.cubin.end());
  EXPECT_THAT(ptx, HasSubstr(".entry " + binary.kernels.at("k").symbol));
  EXPECT_EQ(ptx.find('\0'), ptx.size() - 1);
}

TEST_F(Compiling, TheStandaloneSourceCompilesToTheSameCode) {
  const Program original =
      program("#include <cstdint>\n#include <cuda_fp16.h>\n__global__ void k(T* x) { *x = M_PI * N; }",
              {{"T", "uint32_t"}, {"N", "3"}});
  Program copy = original;
  copy.defines.clear();
  FileMap files = standalone_source(original);
  files["exported.cu"] = files.at(kCandidateFile);
  copy.sources = std::make_shared<const Sources>(Sources{.main = "exported.cu", .files = files});
  EXPECT_EQ(compile_here(copy).binary.value().cubin, compile_here(original).binary.value().cubin);
}

TEST_F(Compiling, TheKeyCoversEveryInput) {
  const Program base = program("__global__ void k() {}");
  std::vector<Program> variants(6, base);
  variants[1].defines["A"] = "1";
  variants[2].entries = {"j"};
  variants[3].flags = {"--use_fast_math"};
  variants[4].target = "sm_90a";
  variants[5].symbols = {"c"};
  std::set<std::string> keys;
  for (const Program& variant : variants) keys.insert(variant.key());
  EXPECT_EQ(keys.size(), variants.size());
}

TEST_F(Compiling, ResourcesComeFromPtxas) {
  Program spilling = program(
      "__global__ void other() {}\n__global__ void k(float* x) { __shared__ float s[100]; float r[64];\n"
      "for (int i = 0; i < 64; ++i) r[i] = x[i * x[0] > 0 ? i : 2 * i];\ns[threadIdx.x] = r[0]; "
      "__syncthreads();\n"
      "for (int i = 0; i < 64; ++i) x[i] = r[i] * s[i]; }");
  spilling.entries = {"other", "k"};
  spilling.flags = {"--maxrregcount=24"};
  const Binary binary = compile_here(spilling).binary.value();
  EXPECT_EQ(binary.kernels.at("k").registers, 24);
  EXPECT_EQ(binary.kernels.at("k").static_shared_bytes, 400);
  EXPECT_GT(binary.kernels.at("k").spill_bytes, 0);
  EXPECT_EQ(binary.kernels.at("other").static_shared_bytes, 0);
}

TEST(Limits, RegistersBoundOccupancyAndBlockSize) {
  const auto plan = [](std::int64_t threads) {
    return Plan{.launches = {{.entry = "k", .block = {threads, 1, 1}}}};
  };
  const auto binary = [](int registers) { return Binary{.kernels = {{"k", {.registers = registers}}}}; };
  EXPECT_EQ(resources_of(plan(256), binary(32), typical_device()).theoretical_occupancy, 1);
  EXPECT_EQ(resources_of(plan(256), binary(64), typical_device()).theoretical_occupancy, 0.5);
  EXPECT_FALSE(exceeded_limit(plan(1024), binary(64), typical_device()));
  EXPECT_TRUE(exceeded_limit(plan(1024), binary(72), typical_device()));
}

TEST_F(Compiling, TheCacheServesLaterRunsAndADamagedEntryIsAMiss) {
  const Program kernel = program("__global__ void k() {}");
  const Binary binary = CompilePool(options()).submit(kernel).get().binary.value();
  CompileOptions without_compiler = options();
  without_compiler.worker = fake_worker("exit 1");
  EXPECT_EQ(CompilePool(without_compiler).submit(kernel).get().binary.value().cubin, binary.cubin);

  const std::string entry = "cache/" + kernel.key().substr(0, 2) + "/" + kernel.key();
  write(entry, read(entry).substr(0, 200));
  EXPECT_FALSE(CompileCache(path("cache")).find(kernel.key()));
  EXPECT_EQ(CompilePool(options()).submit(kernel).get().binary.value().cubin, binary.cubin);
}

TEST_F(Compiling, UrgentJobsGoAheadOfTheQueueInTheirOwnOrder) {
  // Each compiler notes that it has started, and then ends without an answer once the test lets it.
  CompileOptions gated = options();
  gated.worker =
      fake_worker(R"(cd "${0%/*}"; echo >> started; until rm go 2>/dev/null; do sleep 0.01; done)");
  const auto numbered = [&](int i) { return program("__global__ void k() {}", {{"I", std::to_string(i)}}); };
  write("started", "");
  CompilePool pool(gated);
  std::vector<std::shared_future<Compiled>> results{pool.submit(numbered(0))};
  ASSERT_TRUE(eventually([&] { return !read("started").empty(); }));
  for (int i = 1; i <= 3; ++i) results.push_back(pool.submit(numbered(i)));
  results.push_back(pool.submit_first(numbered(4)));
  for (const int i : {2, 4, 0}) pool.submit_first(numbered(i));
  pool.submit(numbered(4));

  std::vector<int> order;
  for (std::size_t count = 1; count <= results.size(); ++count) {
    write("go", "");
    ASSERT_TRUE(eventually([&] {
      for (int i = 0; i < std::ssize(results); ++i) {
        if (results[i].wait_for(std::chrono::seconds(0)) == std::future_status::ready) add_once(order, i);
      }
      return order.size() == count;
    }));
  }
  EXPECT_EQ(order, (std::vector{0, 4, 2, 1, 3}));
}

TEST_F(Compiling, ACompilerThatDiesOrHangsIsAResultAndIsNotCached) {
  const Program kernel = program("__global__ void k() {}");
  CompileOptions faulty = options();
  faulty.worker = fake_worker("kill -SEGV $$");
  EXPECT_THAT(CompilePool(faulty).submit(kernel).get().errors, HasSubstr("the compiler died"));
  faulty.worker = fake_worker("exec sleep 30");
  faulty.timeout_s = 0.2;
  EXPECT_TRUE(CompilePool(faulty).submit(kernel).get().timed_out);
  EXPECT_TRUE(CompilePool(options()).submit(kernel).get().binary);
}

}  // namespace
}  // namespace tilesmith::test
