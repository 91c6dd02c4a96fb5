#include <fmt/format.h>

#include "search/store/store.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

class Exports : public OnTestDevice {
 protected:
  Outcome export_to(const std::string& folder, std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {"export", path("run"), "--out", path(folder)});
    return tilesmith(more);
  }

  /// Builds and runs a C program that finds the package `name` in `prefix`.
  Outcome run_app(const std::string& name, const std::string& prefix, const std::string& body) const {
    write("app/main.c",
          fmt::format("#include <{}.h>\n#include <stdio.h>\nint main(void) {{ {} }}\n", name, body));
    write("app/CMakeLists.txt",
          fmt::format("cmake_minimum_required(VERSION 3.18)\nproject(app C CXX)\nfind_package({0} REQUIRED)\n"
                      "add_executable(app main.c)\ntarget_link_libraries(app {0}::{0})\n",
                      name));
    fs::remove_all(path("app-build"));
    run_cmake({"-S", path("app"), "-B", path("app-build"), "-DCMAKE_BUILD_TYPE=Debug",
               "-DCMAKE_PREFIX_PATH=" + path(prefix),
               "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -pedantic -Werror",
               "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror"});
    run_cmake({"--build", path("app-build")});
    return finish(start_program({path("app-build/app")}));
  }
};

TEST_F(Exports, AReplayedRunBuildsInstallsAndLinksFromC) {
  ASSERT_EQ(tilesmith({"tune", source_path("examples/forward-layers.toml"), "--out", path("run"),
                       "--max-trials", "20", "--replay", source_path("examples/forward-layers.t4.json.gz")})
                .code,
            0);
  const Outcome exported = export_to("export", {"--name", "net"});
  ASSERT_EQ(exported.code, 0) << exported.err;
  EXPECT_THAT(exported.out, HasSubstr("unverified"));
  EXPECT_THAT(read("export/include/net.h"), HasSubstr("unverified"));
  EXPECT_EQ(Json::parse(read("export/export.json"))["layers"].size(), 6);
  EXPECT_THAT(read("export/kernels/gemm/1_mma/kernel.ptx"), HasSubstr(".target sm_80"));
  EXPECT_THAT(read("export/kernels/gemm/2_naive/kernel.ptx"), HasSubstr(".target sm_75"));
  EXPECT_THAT(read("export/kernels/gemm/0_wgmma/kernel.cu"), HasSubstr("#define BLOCK_M "));

  run_cmake({"-S", path("export"), "-B", path("build"), "-DCMAKE_BUILD_TYPE=Debug"});
  run_cmake({"--build", path("build")});
  run_cmake({"--install", path("build"), "--prefix", path("installed")});
  fs::remove_all(path("export"));
  const Outcome app =
      run_app("net", "installed",
              "net_conv1_f32_t* conv; puts(net_status_string(net_conv1_f32_create(&conv, NULL, NULL)));");
  EXPECT_THAT(app.out, HasSubstr("a pointer is null"));
  EXPECT_THAT(finish(start_program({"ldd", path("app-build/app")})).out,
              ::testing::AllOf(HasSubstr("libc.so"), Not(HasSubstr("nvrtc"))));
}

TEST_F(Exports, AwkwardNamesStayNames) {
  write("src/k.cu", "#include \"../common/a.h\"\n__global__ void k(float, float*, float*, float*) {}");
  write("common/a.h", "// two folders away\n");
  std::string config;
  for (const char* name : {"3x3 */ \\", "5x5", "status", "class", "层"}) {
    config += fmt::format(
        "[[kernel]]\nname = '{}'\nsource = 'src/k.cu'\nentry = 'k'\ngrid = [1]\nblock = [1]\nvalid_when = {{ "
        "rule = 'alignment > 2', why = \"a\\n#error \\\\\" }}\n"
        "args = [{{ name = 'lambda', type = 'f32', value = 1, runtime = true }}, {{ name = 'stream', type = "
        "'f32', shape = [1] }},"
        " {{ name = 'a \"b\"', type = 'f32', shape = [1], weights = true }}, {{ name = 'a_b', type = 'f32', "
        "shape = [], role = 'out' }}]\n",
        name);
  }
  ASSERT_EQ(tune(config).code, 0);
  const Outcome exported = export_to("my-kernels", {"--json"});
  ASSERT_EQ(exported.code, 0) << exported.err;
  std::vector<std::string> prefixes;
  const Json summary = exported.json();
  for (const Json& layer : summary["layers"]) prefixes.push_back(layer["prefix"]);
  EXPECT_THAT(prefixes, ElementsAre("my_kernels_x3x3", "my_kernels_x5x5", "my_kernels_status",
                                    "my_kernels_class_arg", "my_kernels_x"));
  EXPECT_EQ(read("my-kernels/kernels/x/0_x/source/common/a.h"), "// two folders away\n");
  EXPECT_EQ(
      run_app("my_kernels", "my-kernels", "return my_kernels_x_run(NULL, 1, NULL, NULL, NULL, NULL);").code,
      1);
  const Outcome python =
      finish(start_program({"python3", "-m", "py_compile", path("my-kernels/python/__init__.py")}));
  if (python.code == 127) GTEST_SKIP() << "needs python3";
  EXPECT_EQ(python.code, 0) << python.err;
}

TEST_F(Exports, NamesThatCollideAreRefusedWhicheverIsChosen) {
  const std::string config = scripted({.values = "[0]"});
  const auto named = [&](const std::string& name) {
    return "[[kernel]]\nname = '" + name + "'" + config.substr(config.find("\nsource"));
  };
  ASSERT_EQ(tune(named("a-b") + named("a.b") + named("conv_1") + named("conv1") + named("other")).code, 0);
  EXPECT_EQ(export_to("lib").code, 2);
  EXPECT_THAT(export_to("lib", {"--only", "a.b"}).err,
              HasSubstr("'a.b' and 'a-b' would both be called a_b in C"));
  EXPECT_THAT(export_to("lib", {"--only", "conv1"}).err, HasSubstr("called Conv1 in Python"));
  EXPECT_EQ(export_to("lib", {"--only", "other", "--json"}).json()["layers"][0]["prefix"], "lib_other");
}

TEST_F(Exports, SizesThatCannotShareFunctionsKeepTheirOwnNames) {
  write("k.cu", "__global__ void k(const float*, float*) {}");
  ASSERT_EQ(tune(R"([[kernel]]
name = "k"
source = "k.cu"
entry = "k"
problem = { n = [8, 16] }
dynamic = "n"
grid = [1]
block = [1]
args = [{ name = "w", type = "f32", shape = ["n"], weights = true }, { name = "y", type = "f32", shape = [1], role = "out" }]
)")
                .code,
            0);
  EXPECT_EQ(export_to("lib", {"--json"}).json()["layers"][1]["prefix"], "lib_k_n_16");
  EXPECT_EQ(export_to("lib", {"--only", "k/n=16", "--json"}).json()["layers"][0]["prefix"], "lib_k_n_16");
}

TEST_F(Exports, OnlyAWinnerWithAReferenceIsVerified) {
  for (const bool has_reference : {true, false}) {
    ASSERT_EQ(tune(scripted({.values = "[0, 1]", .has_reference = has_reference})).code, 0);
    const Json summary = export_to("lib", {"--json"}).json();
    EXPECT_EQ(summary["verified"], has_reference);
    EXPECT_EQ(summary["layers"][0]["verified"], has_reference);
    EXPECT_THAT(read("lib/include/lib.h"), HasSubstr(has_reference ? "tuned and verified" : "unverified"));
  }
}

TEST_F(Exports, AFileThatChangedSinceTuningIsNamed) {
  write("k.cu", "#include \"parts/a.h\"\nint main() { return 0; }\n" + read("k.cu"));
  write("parts/a.h", "constexpr int a = 1;\n");
  ASSERT_EQ(tune(scripted({.values = "[0]"})).code, 0);
  write("k.cu", "#include \"parts/a.h\"\nint main() { return 1; }\n" + std::string(kScriptedSource));
  EXPECT_THAT(export_to("lib").out, Not(HasSubstr("has changed")));
  write("parts/a.h", "constexpr int a = 2;\n");
  EXPECT_THAT(export_to("lib").out,
              ::testing::AllOf(HasSubstr("parts/a.h has changed"), Not(HasSubstr("k.cu has"))));
}

TEST_F(Exports, ASourceThatAsksForAFeatureOfItsTargetGetsNoPtx) {
  write("k.cu", "#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n#endif\n" + read("k.cu"));
  tune(scripted({.values = "[0]"}));
  EXPECT_THAT(export_to("lib").out, HasSubstr("will not run on other GPUs"));
}

TEST_F(Exports, NeedsOnlyTheStoreAndReplacesOnlyItsOwnFiles) {
  tune(scripted({}));
  fs::remove(path("k.cu"));
  write("taken/CMakeLists.txt", "mine");
  const Outcome refused = export_to("taken");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("CMakeLists.txt is in the way"));
  EXPECT_EQ(read("taken/CMakeLists.txt"), "mine");
  EXPECT_FALSE(fs::exists(path("taken/src")));

  ASSERT_EQ(export_to("lib", {"--name", "first"}).code, 0);
  write("lib/include/notes.txt", "mine");
  ASSERT_EQ(export_to("lib", {"--name", "second"}).code, 0);
  EXPECT_FALSE(fs::exists(path("lib/include/first.h")));
  EXPECT_TRUE(fs::exists(path("lib/include/second.h")));
  EXPECT_EQ(read("lib/include/notes.txt"), "mine");
}

TEST_F(Exports, ASourceThatAsksForTheArchitectureGetsNoOlderPtx) {
  write("k.cu", "#if __CUDA_ARCH__ >= 800\n#endif\n" + read("k.cu"));
  tune(scripted({.more = "portable = { I = 0 }"}));
  ASSERT_EQ(export_to("features").code, 0);
  EXPECT_THAT(read("features/kernels/k/1_k/kernel.ptx"), HasSubstr(".target sm_90"));
  EXPECT_TRUE(fs::exists(path("features/include/tuned_kernels.h")))
      << "features.h would hide that of the C library";
}

TEST_F(Exports, AFallbackGetsOlderPtxOnlyIfItsSourceAllows) {
  const std::map<std::string, std::string> targets{
      {"", "sm_80"},
      {"#if __CUDA_ARCH__ >= 900\n#endif\n", "sm_90"},
      {"#if __CUDA_ARCH__ >= 900  // TILESMITH_ANY_ARCH\n#endif\n", "sm_80"},
      {"#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // TILESMITH_ANY_ARCH\n#endif\n", ""}};
  for (const auto& [head, target] : targets) {
    write("k.cu", head + kScriptedSource);
    tune(scripted({.values = "[0, 1]", .more = "fallback = { I = 1 }"}));
    ASSERT_EQ(export_to("lib").code, 0);
    const std::string ptx = "lib/kernels/k/1_k/kernel.ptx";
    ASSERT_EQ(fs::exists(path(ptx)), !target.empty()) << head;
    if (target.empty()) continue;
    EXPECT_THAT(read(ptx), HasSubstr(".target " + target)) << head;
  }
}

TEST_F(Exports, APortableKernelBehindAFallbackMustPassAtTheTunedSize) {
  const Outcome tuned =
      tune(scripted({.values = "[0, 1]",
                     .fault = "1 if I == 2 and n == 100 else 0",
                     .more = "any_size = true\nfallback = { I = 1 }\nportable = { I = 2 }"}));
  EXPECT_THAT(tuned.out, HasSubstr("the portable kernel 'k' was dropped at the tuned size"));
  ASSERT_EQ(export_to("lib").code, 0);
  EXPECT_THAT(read("lib/include/lib.h"),
              ::testing::AllOf(HasSubstr("Fallback:"), Not(HasSubstr("Portable:"))));
}

TEST_F(Exports, BadInputIsNamed) {
  EXPECT_THAT(export_to("lib").err, HasSubstr("there is no trials.db"));
  tune(scripted({.fault = "1"}));
  EXPECT_THAT(export_to("lib").err, HasSubstr("no winner to export"));
  tune(scripted({.more = "valid_when = 'len(range(min(n, 4))) > 0'"}));
  EXPECT_THAT(export_to("lib", {"--name", "my lib"}).err, HasSubstr("cannot name a library"));
  EXPECT_THAT(export_to("lib", {"--only", "j"}).err, HasSubstr("'j'"));
  const Outcome unfollowed = export_to("lib");
  EXPECT_EQ(unfollowed.code, 2);
  EXPECT_THAT(unfollowed.err, HasSubstr("an export cannot follow"));
  EXPECT_FALSE(fs::exists(path("lib")));
}

TEST_F(Exports, ReportsSayWhetherTheWinnerPacksItsWeights) {
  EXPECT_EQ(tune(scripted({.values = "[0]"})).problem()["best"]["packs_weights"], false);
  EXPECT_THAT(read("run/best.toml"), HasSubstr("packs_weights = false"));

  write("k.cu", read("k.cu") + "__global__ void pack() {}");
  const std::string config = scripted(
      {.values = "[0]", .more = "prepare = [{ entry = 'pack', grid = [1], block = [1], args = [] }]"});
  EXPECT_EQ(tune(config).problem()["best"]["packs_weights"], true);
  EXPECT_THAT(read("run/best.toml"), HasSubstr("packs_weights = true"));
  EXPECT_THAT(tilesmith({"tune", write("c.toml", config), "--out", path("run")}).out,
              HasSubstr("packed once, outside the timer"));
}

class GpuExport : public OnGpu {};

TEST_F(GpuExport, AFreshAppAndPyTorchGetRightResultsAtAnySize) {
  const Outcome tuned = tilesmith(
      {"tune", source_path("examples/app/layers.toml"), "--out", path("run"), "--max-trials", "24"});
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  const Outcome exported = tilesmith({"export", path("run"), "--out", path("layers")});
  ASSERT_EQ(exported.code, 0) << exported.err;

  fs::copy(source_path("tests/reports/export/app"), path("app"));
  run_cmake({"-S", path("app"), "-B", path("build"), "-DEXPORT_DIR=" + path("layers")});
  run_cmake({"--build", path("build"), "--target", "check_export", "layers_python"});
  const Outcome app = finish(start_program({path("build/check_export")}));
  std::cout << exported.out << app.out;
  EXPECT_EQ(app.code, 0) << app.err;

  variables["PYTHONPATH"] = path("build/layers/python");
  if (finish(start_program({"python3", "-c", "import torch"})).code != 0) GTEST_SKIP() << "needs PyTorch";
  const Outcome binding = finish(start_program({"python3", path("app/check_binding.py")}));
  EXPECT_EQ(binding.code, 0) << binding.err;
}

class GpuFamilyExport : public OnGpu {
 protected:
  void SetUp() override {
    OnGpu::SetUp();
    if (!IsSkipped() && tilesmith({"devices", "--json"}).json()["devices"][0]["target"] != "sm_90a")
      GTEST_SKIP() << "needs a Hopper GPU";
  }

  Outcome tune_families(const std::string& config) const {
    return tilesmith(
        {"tune", source_path("tests/reports/export/app/" + config), "--out", path("run"), "--json"});
  }

  void check_export_with(const std::string& script) {
    const Outcome exported = tilesmith({"export", path("run"), "--out", path("families")});
    ASSERT_EQ(exported.code, 0) << exported.err;
    run_cmake({"-S", path("families"), "-B", path("build")});
    run_cmake({"--build", path("build"), "--target", "families_python", "--parallel", "8"});
    variables["PYTHONPATH"] = path("build/python") + ":" + source_path("benchmarks");
    const Outcome checked =
        finish(start_program({"python3", source_path("tests/reports/export/app/" + script)}));
    if (checked.err.find("No module named 'torch'") != std::string::npos) GTEST_SKIP() << "needs PyTorch";
    EXPECT_EQ(checked.code, 0) << checked.err;
  }
};

TEST_F(GpuFamilyExport, GemmsAreRightAndRepeatable) {
  const Outcome tuned = tune_families("gemm_families.toml");
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  const Json overlapping = tuned.problem(0)["best"];
  EXPECT_GT(overlapping["metrics"].value("serial_time_us", 0.0), 0);
  EXPECT_FALSE(tuned.problem(1)["best"]["metrics"].contains("serial_time_us"));
  check_export_with("check_families.py");
}

TEST_F(GpuFamilyExport, ConvolutionsAndMlpsAreRightAndRepeatable) {
  const Outcome tuned = tune_families("layer_families.toml");
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  check_export_with("check_layers.py");
}

TEST_F(GpuFamilyExport, PipelinesGiveWhatTheirLayersGive) {
  const Outcome tuned = tune_families("pipelines.toml");
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  for (const std::size_t place : {4, 5, 6, 7})
    EXPECT_EQ(tuned.problem(place)["failure_examples"], Json::object());
  check_export_with("check_pipelines.py");
}

TEST_F(GpuFamilyExport, SpecialLaunchesAreRightInCallsAndInGraphs) {
  const Outcome tuned = tune_families("launches.toml");
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  check_export_with("check_launches.py");
}

TEST_F(Exports, TheCubinIsTheOneThatWasMeasured) {
  ASSERT_EQ(tune(scripted({.more = "flags = ['--use_fast_math']"})).code, 0);
  write("k.cu", "__global__ void k(float, float, float, float, float* y) { *y = 1; }\n");
  ASSERT_EQ(export_to("lib").code, 0);
  const Store store(path("run"), Store::Access::read);
  const std::vector<std::uint8_t> measured =
      store.binary(store.current_results().at(0).finalists.at(0).binary).cubin;
  EXPECT_EQ(read("lib/kernels/k/0_k/kernel.cubin"), std::string(measured.begin(), measured.end()));
}

TEST_F(Exports, ALossAndTheConditionsOfAKernelAreStated) {
  const std::string config = scripted({.values = "[4, 8]",
                                       .more = "default = { I = 0 }\nany_size = true\nvalid_when = ['n % "
                                               "max(I, 1) == 0', 'alignment >= 32', 'I < 9']"});
  EXPECT_THAT(tilesmith({"check", write("c.toml", config)}).out,
              HasSubstr("`default` is not among the candidates"));
  ASSERT_EQ(tune(config).code, 0);
  const Json exported = export_to("lib", {"--json"}).json();
  EXPECT_THAT(exported["notes"].dump(),
              HasSubstr("k is slower than its baseline 'default': 104.00 us against 100.00"));
  EXPECT_EQ(exported["layers"][0]["kernels"][0]["needs"],
            (Json{"(n % 4) == 0", "alignment >= 32", "fewer than 2**31 elements in y"}));
  EXPECT_THAT(read("lib/include/lib.h"), HasSubstr("It needs (n % 4) == 0"));
}

TEST_F(Exports, AWinnerServesNoSizeBelowTheLeastThatWasChecked) {
  std::string config =
      scripted({.values = "[0]", .more = "any_size = true\nvalid_when = 'n >= 50000 or n == 20001'"});
  config.replace(config.find("n = 100"), 7, "n = 100000");
  ASSERT_EQ(tune(config).code, 0);
  EXPECT_THAT(
      export_to("lib", {"--json"}).json()["layers"][0]["kernels"][0]["needs"].get<std::vector<std::string>>(),
      ::testing::Contains("n >= 50000"));
}

}  // namespace
}  // namespace tilesmith::test
