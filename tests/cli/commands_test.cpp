#include <sstream>

#include "core/base/plural.hpp"
#include "tests/support/sandbox.hpp"

namespace tilesmith::test {
namespace {

using Commands = OnTestDevice;

std::string test_plugin_dir(const std::string& kind) {
  return build_dir() / "tests/plugins" / kind;
}

TEST_F(Commands, EachHasHelpWithAnExampleOfItsOwnFlags) {
  std::istringstream offers(tilesmith({"--complete", ""}).out);
  EXPECT_EQ(std::ranges::count(offers.str(), '\n'), 15);
  for (std::string offer; std::getline(offers, offer);) {
    const std::string command = offer.substr(0, offer.find('\t'));
    const Outcome outcome = tilesmith({command, "--help"});
    EXPECT_EQ(outcome.code, 0);
    EXPECT_THAT(outcome.out, HasSubstr("--json"));
    const std::size_t start = outcome.out.find("Example:\n  tilesmith " + command + " ");
    ASSERT_NE(start, std::string::npos) << command;
    std::istringstream example(outcome.out.substr(start));
    for (std::string word; example >> word;) {
      if (!word.starts_with("--")) continue;
      EXPECT_THAT(outcome.out.substr(0, start), HasSubstr(word.substr(0, word.find('=')))) << command;
    }
  }
}

TEST_F(Commands, AMisspeltOneNamesTheNearest) {
  for (const auto& [typo, hint] : {std::pair("tuen", "did you mean 'tune'?"),
                                   {"Check", "did you mean 'check'?"},
                                   {"compare_strategy", "did you mean 'compare-strategies'?"},
                                   {"layers.toml", "use one of: init, tune, check"}}) {
    const Outcome outcome = tilesmith({typo, "tune", "--json"});
    EXPECT_EQ(outcome.code, 2);
    EXPECT_THAT(outcome.err, HasSubstr(hint));
    EXPECT_THAT(outcome.json()["error"].get<std::string>(), HasSubstr(hint));
  }
}

TEST_F(Commands, BadInputExitsWith2AndLeavesNothing) {
  const std::string config = scripted({});
  const std::vector<std::vector<std::string>> mistakes{
      {"--budget", "soon"},       {"--strategy", "luck"}, {"--max-trials", "0"},          {"--only", "j"},
      {"--replay", path("none")}, {"--device", "4"},      {"--plugin-dir", path("none")}, {"--what"}};
  for (const auto& flags : mistakes) EXPECT_EQ(tune(config, flags).code, 2) << flags[0];
  EXPECT_FALSE(fs::exists(path("run")));
  EXPECT_EQ(tilesmith({}).code, 2);
  EXPECT_EQ(tilesmith({"bench", path("run")}).code, 2);
  EXPECT_THAT(tune("[serach]").json()["error"].get<std::string>(), HasSubstr("did you mean 'search'?"));
}

TEST_F(Commands, AModelMustBeTunedBeforeItIsProfiled) {
  const Outcome outcome = tilesmith({"profile", write("model.onnx", "\x08\x08")});
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(outcome.err, HasSubstr("model.onnx: tune this model first"));
}

TEST_F(Commands, OneOfAThingIsNotPlural) {
  EXPECT_THAT(tilesmith({"check", write("c.toml", scripted({.values = "[0]"}))}).out,
              ::testing::AllOf(HasSubstr(": 1 candidate\n"), HasSubstr(": 1 of 1 combination\n")));
  EXPECT_EQ(counted(1, "step") + ", " + counted(0, "launch", "launches"), "1 step, 0 launches");
}

TEST_F(Commands, CheckCountsAndCompiles) {
  const Outcome outcome = tilesmith(
      {"check", source_path("examples/saxpy/saxpy.toml"), "--arch", "sm_80", "--compile", "2", "--json"});
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  const Json problem = outcome.problem();
  EXPECT_EQ(problem["candidates"], 11);
  EXPECT_EQ(problem["compiled"], 2);
  EXPECT_EQ(problem["compile_failed"], 0);
  EXPECT_EQ(problem["families"][0]["constraints"][0]["removed"], 1);
  EXPECT_GT(problem["families"][0]["compiles"][0]["registers"], 0);
}

TEST_F(Commands, ACodeDigestFollowsTheInstructionsAndLaunchesButNotTheNames) {
  const auto digest = [&](const std::string& entry, const std::string& body, int blocks) {
    write("k.cu", "__global__ void " + entry + "(float* y) {" + body + "}");
    const std::string config =
        "[[kernel]]\nname = 'k'\nsource = 'k.cu'\nentry = '" + entry + "'\ngrid = [" +
        std::to_string(blocks) +
        "]\nblock = [1]\nargs = [{ name = 'y', type = 'f32', shape = [1], role = 'out' }]";
    const Outcome outcome = tilesmith({"check", write("c.toml", config), "--compile", "1", "--json"});
    return outcome.problem()["families"][0]["compiles"][0].at("code_digest").get<std::string>();
  };
  const std::string first = digest("k", "*y = 1;", 1);
  EXPECT_EQ(digest("renamed", "\n\ny[0] = 1;", 1), first);
  EXPECT_NE(digest("k", "*y = 2;", 1), first);
  EXPECT_NE(digest("k", "*y = 1;", 2), first);
}

TEST_F(Commands, CheckFailsWithTheUsersLineIfNothingCompiles) {
  write("k.cu", "\n\n__global__ void k() { oops; }\n");
  const Outcome outcome = tilesmith({"check", write("c.toml", scripted({})), "--compile", "1"});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.out, HasSubstr("k.cu(3): error"));
}

TEST_F(Commands, CheckKnowsCuptiNames) {
  EXPECT_EQ(
      tilesmith({"check", write("c.toml", scripted({.search = "minimize = 'dram__bytes_read.sum'"}))}).code,
      0);
  const Outcome outcome =
      tilesmith({"check", write("c.toml", scripted({.search = "minimize = 'dram__bytes_read'"}))});
  EXPECT_EQ(outcome.code, 2);
  EXPECT_THAT(outcome.err, HasSubstr("needs its suffix"));
}

TEST_F(Commands, PluginsListsKeysFamiliesAndParameters) {
  const Json plugins = tilesmith({"plugins", "--json"}).json()["plugins"];
  std::map<std::string, std::map<std::string, Json>> params;
  for (const Json& plugin : plugins) {
    for (const Json& family : plugin["families"]) params[plugin["name"]][family["name"]] = family["params"];
  }
  EXPECT_EQ(params.size(), plugins.size()) << "each has a family";
  for (const char* plugin : {"conv2d", "gemm", "mlp"}) {
    const std::map<std::string, Json>& families = params.at(plugin);
    EXPECT_TRUE(families.contains("naive") && families.contains("tiled")) << plugin;
    EXPECT_THAT(families.at("wmma")["WMMA_SHAPE"].get<std::vector<std::string>>(),
                ::testing::UnorderedElementsAre("16x16x16", "32x8x16", "8x32x16", "16x16x8"))
        << plugin;
  }
}

TEST_F(Commands, APluginInPlainCGetsEveryFeature) {
  variables["TILESMITH_PLUGIN_PATH"] = "/nowhere:" + test_plugin_dir("good");
  const Outcome outcome = tune("[[layer]]\nname = 't'\nplugin = 'twice'\nn = [100, 200]\n");
  ASSERT_EQ(outcome.code, 0) << outcome.err;
  EXPECT_EQ(outcome.problem(1)["name"], "t/n=200");
  EXPECT_EQ(outcome.problem(1)["trials"]["ok"], 2);
  EXPECT_THAT(tune("[[layer]]\nname = 't'\nplugin = 'twice'\nn = 13\n").err,
              HasSubstr("config.toml:4: n: 13 is unlucky"));
}

TEST_F(Commands, AnUnusablePluginIsNamedAndStopsOnlyWhatNeedsIt) {
  write("junk/notes.so", "not a library");
  const std::map<std::string, std::string> causes{{test_plugin_dir("future_abi"), "built for plugin ABI 2"},
                                                  {test_plugin_dir("no_entry"), "not a tilesmith plugin"},
                                                  {path("junk"), "notes.so: cannot load"}};
  for (const auto& [dir, cause] : causes) {
    EXPECT_THAT(tilesmith({"plugins", "--plugin-dir", dir}).err, HasSubstr(cause));
    EXPECT_THAT(tune("[[layer]]\nname = 't'\nplugin = 'twice'\n", {"--plugin-dir", dir}).err,
                HasSubstr(cause));
    EXPECT_EQ(tilesmith({"check", write("c.toml", scripted({})), "--plugin-dir", dir}).code, 0);
  }
}

TEST_F(Commands, WithoutAGpuDevicesSaysWhyAndTuneFails) {
  variables.erase("TILESMITH_WORKER");
  variables["CUDA_VISIBLE_DEVICES"] = "";
  const Outcome devices = tilesmith({"devices", "--json"});
  EXPECT_EQ(devices.code, 0);
  EXPECT_TRUE(devices.json()["devices"].empty());
  EXPECT_THAT(devices.json()["gpu"]["reason"].get<std::string>(), HasSubstr("driver"));
  const Outcome tuned = tune(scripted({}));
  EXPECT_EQ(tuned.code, 1);
  EXPECT_THAT(tuned.err, HasSubstr("no GPU"));
}

TEST_F(Commands, CheckCountsTheCandidatesThatCannotLaunch) {
  const auto check = [&](const std::string& values) {
    return tilesmith(
        {"check", write("c.toml", scripted({.values = values, .more = "shared_memory = 'I * 1024'"}))});
  };
  EXPECT_THAT(check("[100, 200]").out, Not(HasSubstr("launch")));
  const Outcome some = check("[200, 300, 400]"), none = check("[300, 400]");
  EXPECT_EQ(some.code, 0);
  EXPECT_THAT(
      some.out,
      HasSubstr("2 of 3 candidates cannot launch on sm_90a, and will be pruned; for instance I=300: "));
  EXPECT_EQ(none.code, 1);
  EXPECT_THAT(none.out, HasSubstr("no candidate can launch"));
}

TEST_F(Commands, NoProgramCanChangeTheSettingsOfAGpu) {
  for (const char* file : {"bin/tilesmith", "libexec/tilesmith/tilesmith-worker", "lib/tilesmith/tracer.so",
                           "lib/libtilesmith.so"}) {
    const std::string bytes = read_file(build_dir() / file).value();
    for (const char* setter : {"nvmlDeviceSet", "nvmlDeviceReset"})
      EXPECT_EQ(bytes.find(setter), std::string::npos) << file;
  }
  EXPECT_NE(read_file(real_environment().worker)->find("nvmlDeviceGet"), std::string::npos)
      << "NVML is called by name";
}

}  // namespace
}  // namespace tilesmith::test
