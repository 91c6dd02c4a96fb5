// What the compiler's output shows of a user's kernel: needs that no launch meets, and warnings.
#include <fmt/format.h>

#include "search/store/database.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;

class KernelNeeds : public OnTestDevice {
 protected:
  static std::string table(const std::string& entry, const std::string& more = "",
                           const std::string& args = "") {
    return fmt::format(
        "[[kernel]]\nname = '{0}'\nsource = 'k.cu'\nentry = '{0}'\ngrid = [1]\nblock = [1]\n{1}\n"
        "args = [{{ name = 'y', type = 'f32', shape = [4], role = 'out' }}, {2}]\n",
        entry, more, args);
  }

  /// The error that `check` gives for a kernel with this body, or "" if it passes.
  std::string error_of(const std::string& ahead, const std::string& body, const std::string& more = "",
                       const std::string& args = "") const {
    write("k.cu",
          fmt::format("{}\n__global__ void k(float* y) {{ const int i = threadIdx.x; {} }}\n", ahead, body));
    const Outcome checked = tilesmith({"check", write("c.toml", table("k", more, args)), "--compile", "1"});
    return checked.code == 0 ? "" : checked.out + checked.err;
  }
};

TEST_F(KernelNeeds, AConstantThatIsReadMustBeFilled) {
  EXPECT_THAT(
      error_of("namespace sim { __constant__ float a = 1, taps[2]; }", "y[i] = sim::a * sim::taps[i];"),
      AllOf(HasSubstr("k reads the __constant__ variable 'sim::taps', which nothing fills"),
            HasSubstr("constant = \"sim::taps\"")));
  const std::string far =
      "namespace { __constant__ float taps[2]; }\n__noinline__ __device__ float f(int i) { return taps[i]; }";
  for (const char* flags : {"flags = []", "flags = ['-G']", "flags = ['-rdc=true', '-lineinfo']"})
    EXPECT_THAT(error_of(far, "y[i] = f(i);", flags), HasSubstr("'taps'")) << flags;
  EXPECT_THAT(error_of("#define TABLE(name) __constant__ float name[2];\nTABLE(taps)", "y[i] = taps[i];"),
              HasSubstr("'taps'"));
  EXPECT_EQ(error_of(far + "\n__global__ void other(float* y) { *y = f(1); }", "y[i] = 1;"), "");
  EXPECT_EQ(error_of("__constant__ float taps[2] = {1}, zeros[2] = {0}, more[2]{};",
                     "y[i] = taps[i] + zeros[i] + more[i];"),
            "");
  EXPECT_THAT(
      error_of(
          "__constant__ float taps[2] = {0};\nvoid set(float* from) { cudaMemcpyToSymbol(taps, from, 8); }",
          "y[i] = taps[i];"),
      HasSubstr("'taps', which only host code fills"));
}

TEST_F(KernelNeeds, ABufferMustFillWhatIsSurelyRead) {
  const auto error = [this](const std::string& body, int count) {
    return error_of("static __constant__ float taps[8];", body, "",
                    fmt::format("{{ name = 't', type = 'f32', shape = [{}], constant = 'taps' }}", count));
  };
  EXPECT_EQ(error("y[i] = taps[2] + taps[i];", 3), "");
  EXPECT_THAT(error("y[i] = taps[2] + taps[i];", 2), HasSubstr("up to byte 12, but 't' fills only 8"));
  EXPECT_THAT(error("y[i] = taps[2] + taps[i];", 9), HasSubstr("taps holds 32 bytes"));
}

TEST_F(KernelNeeds, SoMustADeviceVariableThatIsOnlyRead) {
  const std::string variables = "__device__ float table[64], zeros[4] = {};\n__device__ int count;";
  EXPECT_THAT(error_of(variables, "y[i] = table[i];"), HasSubstr("__device__ variable 'table'"));
  EXPECT_THAT(error_of(variables, "y[i] = count;"), HasSubstr("__device__ variable 'count'"));
  EXPECT_EQ(
      error_of(
          variables,
          R"(table[i] = zeros[i]; __syncthreads(); y[i] = table[63 - i] + atomicAdd(&count, 1); printf("%f", sinf(y[1]));)"),
      "");
  EXPECT_EQ(error_of(variables + "\n__global__ void fill() { table[threadIdx.x] = 1; }", "y[i] = table[i];",
                     "prepare = [{ entry = 'fill', grid = [1], block = [64], args = [] }]"),
            "");
}

TEST_F(KernelNeeds, AFunctionThatNoFileDefinesIsNamed) {
  for (const char* flags : {"flags = []", "flags = ['-rdc=true']"}) {
    EXPECT_THAT(error_of("__device__ float curve(float);", "y[i] = curve(y[i]);", flags),
                AllOf(HasSubstr("'curve(float)', which is declared but not defined"), HasSubstr("#include")));
    EXPECT_EQ(error_of("", R"(printf("a"); assert(i); free(malloc(i)); y[i] /= y[1];)", flags), "");
  }
  EXPECT_EQ(error_of("", "y[i] = 1;", "flags = ['-dlto']"), "");
}

TEST_F(KernelNeeds, OnlyAGridThatSynchronisesMustRunAtOnce) {
  const auto report = [this](const std::string& body, const std::string& flags) {
    write("k.cu",
          "#include <cooperative_groups.h>\nusing cooperative_groups::this_grid;\n__global__ void k(float* "
          "y) {" +
              body + "}");
    std::string config = table("k", flags);
    config.replace(config.find("[1]"), 3, "[100000]");
    return tilesmith({"check", write("c.toml", config), "--compile", "1"}).out;
  };
  for (const char* flags : {"flags = []", "flags = ['-G']"}) {
    EXPECT_THAT(report("*y = 1; this_grid().sync();", flags),
                HasSubstr("all 100000 blocks of k must run at once"));
    EXPECT_THAT(report("y[this_grid().thread_rank()] = 1;", flags),
                AllOf(HasSubstr("compiled"), Not(HasSubstr("at once"))));
  }
}

TEST_F(KernelNeeds, TuningRefusesOnlyTheKernelThatHasOne) {
  write("k.cu", R"(__constant__ float taps[2];
__global__ void filter(float* y) { *y = taps[0]; }
__global__ void plain(float* y) { *y = 1; })");
  const Outcome alone = tune(table("filter"));
  EXPECT_EQ(alone.code, 2);
  EXPECT_THAT(alone.err, HasSubstr("'taps'"));
  EXPECT_FALSE(fs::exists(path("run")));
  EXPECT_THAT(tune(table("plain", "reference = { entry = 'filter' }")).err, HasSubstr("filter reads"));
  EXPECT_THAT(tilesmith({"check", write("c.toml", table("filter"))}).out, HasSubstr("'taps'"));

  const Outcome both = tune(table("filter") + table("plain"));
  EXPECT_EQ(both.code, 1);
  EXPECT_THAT(both.problem(0)["error"].dump(), HasSubstr("'taps'"));
  EXPECT_THAT(stored_trials("filter"), ElementsAre());
  EXPECT_TRUE(both.problem(1)["best"].is_object());
}

TEST_F(KernelNeeds, AnExportLooksAgainAtABinaryFromAnOlderStore) {
  write("k.cu", "__constant__ float taps[2];\n__global__ void k(float* y) { *y = 1.5f; }");
  ASSERT_EQ(tune(table("k")).code, 0);
  const auto export_after = [this](const std::string& statement) {
    Database(path("run/trials.db"), true).script(statement);
    return tilesmith({"export", path("run"), "--out", path("lib")});
  };
  EXPECT_EQ(export_after("UPDATE binaries SET names = json_remove(names, '$.is_surveyed')").code, 0);
  const Outcome refused = export_after(
      "UPDATE sources SET sources = replace(replace(sources, '1.5f', 'taps[0]'), digest, 'other')");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("'taps'"));
}

TEST_F(KernelNeeds, WarningsAreShownOnceAndSurviveTheCache) {
  write("k.cu", R"cu(
// It calls a function while wgmma is under way.
__global__ void k(float* y) {
  int idle;
  float a = y[0], b = y[1], c = y[2], d = y[3];
  asm volatile("wgmma.fence.sync.aligned;");
  for (int i = 0; i < y[4]; ++i) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
                 : "+f"(a), "+f"(b), "+f"(c), "+f"(d) : "l"(reinterpret_cast<unsigned long long>(y)));
    printf("%d", i);
  }
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  *y = a + b + c + d + V;
})cu");
  const std::string config = table("k", "params = { V = [1, 2] }");
  const auto both = ElementsAre(AllOf(HasSubstr("wgmma"), HasSubstr("serialized"), HasSubstr("'k'")),
                                HasSubstr("k.cu(4): warning"));
  const Json notes =
      tilesmith({"check", write("c.toml", config), "--compile", "2", "--json"}).problem()["notes"];
  EXPECT_THAT(notes.get<std::vector<std::string>>(), both);
  EXPECT_THAT(tune(config).problem()["notes"].dump(), AllOf(HasSubstr("serialized"), HasSubstr("idle")));
  EXPECT_THAT(read("run/best.toml"), HasSubstr("serialized"));
}

}  // namespace
}  // namespace tilesmith::test
