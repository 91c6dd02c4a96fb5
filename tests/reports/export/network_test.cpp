// What people take away from a tuned network: its summaries, its export and the API.
#include <bit>
#include <tilesmith/tilesmith.hpp>

#include "core/base/at_scope_end.hpp"
#include "tests/reports/export/built_export.hpp"
#include "tests/support/small_network.hpp"

namespace tilesmith::test {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::StartsWith;

std::string other_model() {
  std::vector<NamedTensor> tensors = small_network::weights();
  tensors.front().shape = {4, 16};
  return small_network::file_of(tensors);
}

/// Networks are tuned on the host's GPU, and called on the fake driver.
class TunedNetworks : public Dispatch {
 protected:
  static constexpr Address kX = 0x10000, kY = 0x20000, kZ = 0x30000, kWorkspace = 0x40000;

  TunedNetworks() {
    variables["TILESMITH_WORKER"] = build_dir() / "tests/host_worker";
    variables["TILESMITH_LOCK_DIR"] = path("");
    write("net.safetensors", small_network::file_of());
  }

  Outcome export_to(const std::string& run, const std::string& folder,
                    std::vector<std::string> more = {}) const {
    more.insert(more.begin(), {"export", path(run), "--out", path(folder), "--json"});
    return tilesmith(more);
  }
};

TEST_F(TunedNetworks, AnExportRunsEveryStepInOneCallAndNamesStayText) {
  const std::string config = small_network::with_two_outputs("net */ \\", "1, 4", "batch\\n#error");
  ASSERT_NO_FATAL_FAILURE(build_export(config, [this] {
    fs::remove(path("net.safetensors"));
    fs::remove_all(path("run"));
  }));
  const Json summary = Json::parse(read("lib/export.json"));
  EXPECT_THAT(summary["layers"], IsEmpty());
  EXPECT_FALSE(fs::exists(path("lib/kernels")));
  const Json& network = summary["networks"].at(0);
  EXPECT_EQ(network["prefix"], "lib_net");
  EXPECT_EQ(network["verified"], true);
  EXPECT_EQ(network["inputs"], Json::parse(R"([{"name": "batch\n#error", "type": "f32", "shape": [2, 4]}])"));
  EXPECT_EQ(network["outputs"].size(), 2);
  EXPECT_EQ(network["tuned"].at(1)["batch"], 4);
  EXPECT_THAT(read("lib/include/lib.h"),
              AllOf(HasSubstr("f32[batch, 2, 4]"), HasSubstr("Tuned at batch = 4")));
  EXPECT_EQ(read("lib/" + network["weights"].get<std::string>()), small_network::file_of());
  EXPECT_EQ(read("build/python/lib/weights/net.safetensors"), small_network::file_of());
  const Outcome python =
      finish(start_program({"python3", "-m", "py_compile", path("lib/python/__init__.py")}));
  EXPECT_THAT(python.code, ::testing::AnyOf(0, 127)) << python.err;

  void* handle = nullptr;
  const std::string whole = small_network::file_of();
  for (const auto& [file, cause] :
       std::map<std::string, std::string>{{path("missing"), "cannot"},
                                          {write("short", whole.substr(0, whole.size() - 1)), "cut short"},
                                          {write("wider", other_model()), "takes F32[8, 8]"}}) {
    EXPECT_EQ(call("net_create", &handle, file.c_str(), nullptr), kBadWeights);
    EXPECT_EQ(handle, nullptr);
    EXPECT_THAT(call<const char*>("last_weights_error"), AllOf(StartsWith(file), HasSubstr(cause)));
  }

  ASSERT_EQ(call("net_create", &handle, path("lib/weights/net.safetensors").c_str(), nullptr), kOk);
  driver->log.clear();
  const auto run = [&](std::int64_t batch, Address y = kY) {
    driver->launches.clear();
    return call("net_run", handle, batch, kX, y, kZ, kWorkspace, nullptr);
  };
  for (const std::int64_t batch : {4, 3, 200}) {
    ASSERT_EQ(run(batch), kOk) << batch;
    ASSERT_EQ(driver->launches.size(), 3);
    const Address between = driver->launches[0].arguments.at(3);
    EXPECT_EQ(driver->launches[0].arguments.at(1), kX);
    EXPECT_THAT(driver->launches[1].arguments, ElementsAre(::testing::_, between, between, kY));
    EXPECT_THAT(driver->launches[2].arguments, ElementsAre(::testing::_, kY, kY, kZ));
    EXPECT_GE(between, kWorkspace);
    EXPECT_LE(between + 32 * batch, kWorkspace + call<std::size_t>("net_workspace_size", handle, batch));
  }
  EXPECT_THAT(driver->log, IsEmpty()) << "`run` allocated, copied or waited";
  EXPECT_EQ(run(0), kOk);
  EXPECT_THAT(driver->launches, IsEmpty());
  EXPECT_EQ(run(4, kZ), kInvalidArgument);
  EXPECT_THAT(driver->launches, IsEmpty());

  call<void>("net_destroy", handle);
  driver->arch = 100;
  ASSERT_EQ(call("net_create", &handle, path("lib/weights/net.safetensors").c_str(), nullptr), kOk);
  EXPECT_THAT(driver->log, AllOf(Contains("load ptx"), Not(Contains("load cubin"))));
  call<void>("net_destroy", handle);
}

TEST_F(TunedNetworks, AnotherGpuRunsTheStepsThatAFusedOneReplaces) {
  ASSERT_NO_FATAL_FAILURE(build_export(small_network::layers("2") + small_network::kNetwork +
                                       fmt::format("fused = [{}]", small_network::fused("first"))));
  for (const auto& [arch, launches] : {std::pair{driver->arch, 3}, {100, 4}}) {
    driver->arch = arch;
    driver->launches.clear();
    void* handle = nullptr;
    ASSERT_EQ(call("net_create", &handle, path("net.safetensors").c_str(), nullptr), kOk);
    ASSERT_EQ(call("net_run", handle, std::int64_t{5}, kX, kY, kWorkspace, nullptr), kOk);
    EXPECT_THAT(driver->launches, ::testing::SizeIs(launches)) << arch;
    call<void>("net_destroy", handle);
  }
}

TEST_F(TunedNetworks, OneWithStateTakesNoBatch) {
  ASSERT_EQ(tune(small_network::with_state()).code, 0);
  EXPECT_EQ(export_to("run", "lib").json()["networks"].at(0)["state"].size(), 2);
  EXPECT_THAT(read("lib/include/lib.h"),
              AllOf(HasSubstr("inout    f32[8]"), Not(HasSubstr("int64_t batch"))));
}

TEST_F(TunedNetworks, EachSummaryHasItAndBestTomlTunesAndExportsAgain) {
  const Outcome tuned = tune(small_network::with_two_outputs("net", "1, 4"));
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  const Json network = tuned.json()["networks"].at(1);
  EXPECT_EQ(network["name"], "net");
  EXPECT_EQ(network["sizes"], (Json{{"batch", 4}}));
  EXPECT_EQ(network["launches"], 3);
  EXPECT_GT(network["time_us"], 0);
  EXPECT_EQ(network.at("floor_us"), nullptr) << "these kernels state no work";
  EXPECT_LE(network["error"], network["allowed_error"]);
  EXPECT_EQ(network["steps"].at(2)["output"], "z");
  EXPECT_THAT(tilesmith({"bench", path("run"), "--only", "net", "--benchmark_repetitions=1"}).out,
              HasSubstr("net/batch=4/tilesmith"));

  const Outcome again = tilesmith({"tune", path("run/best.toml"), "--out", path("again")});
  ASSERT_EQ(again.code, 0) << again.err << again.out;
  EXPECT_THAT(again.out, AllOf(StartsWith("\nnet/batch=1: "), HasSubstr("in 3 launches"), HasSubstr("Gap")));
  const Json exported = export_to("again", "lib", {"--only", "net", "--only", "join"}).json();
  EXPECT_EQ(exported["networks"].at(0)["tuned"].size(), 2);
  EXPECT_EQ(exported["layers"].size(), 1);

  fs::remove_all(path("run/arrays"));
  const Outcome refused = export_to("run", "other");
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("copy of the weights of 'net', is missing"));
  EXPECT_FALSE(fs::exists(path("other")));
}

TEST_F(TunedNetworks, CheckListsTheLayersOnlyIfTheyAreFew) {
  const std::string few = write("few.toml", small_network::with_two_outputs("net", "1, 4"));
  EXPECT_THAT(tilesmith({"check", few}).out,
              AllOf(StartsWith("net/batch=1: a network of 3 steps"), HasSubstr("join/n=4: ")));
  const std::string many = write("many.toml", small_network::with_two_outputs("net", "1, 2, 3, 4, 5, 6, 7"));
  EXPECT_THAT(tilesmith({"check", many}).out, AllOf(HasSubstr("The 14 problems"), Not(HasSubstr("join/"))));
  EXPECT_EQ(tilesmith({"check", many, "--json"}).json()["networks"],
            Json::parse(R"([{"name": "net", "steps": 3, "fused": 0, "uncovered": []}])"));
}

TEST_F(TunedNetworks, AProgramTunesAndCallsOne) {
  for (const auto& [name, value] : variables) ::setenv(name.c_str(), value.c_str(), 1);
  const AtScopeEnd restore([this] {
    for (const auto& [name, value] : variables) ::unsetenv(name.c_str());
  });
  const std::string config = write("c.toml", small_network::with_two_outputs("net", "4"));
  EXPECT_EQ(api::check(config).networks.at(0).steps, 3);
  const api::TunedNetwork tuned = api::tune(config, path("run")).networks.at(0);
  EXPECT_EQ(tuned.batch, 4);
  EXPECT_EQ(tuned.steps.at(1).layer, "join");

  open_driver();
  const api::Run run = api::load(path("run"));
  EXPECT_THAT(run.networks(), ElementsAre("net"));
  EXPECT_THAT(run.layers(), IsEmpty());
  const api::Network network = run.network("net");
  EXPECT_THAT(network.inputs().at(0).shape, ElementsAre(2, 4));
  EXPECT_EQ(network.outputs().at(1).item_bytes, 32);
  const auto at = [](Address address) { return std::bit_cast<void*>(address); };
  network.run(3, {at(kX), at(kY), at(kZ)}, at(kWorkspace), nullptr);
  EXPECT_EQ(driver->launches.size(), 3);

  const auto refusal = [](const char* words) {
    return ::testing::ThrowsMessage<api::InputError>(HasSubstr(words));
  };
  EXPECT_THAT([&] { network.run(3, {at(kX)}, at(kWorkspace), nullptr); }, refusal("buffers are {x, y, z}"));
  EXPECT_THAT([&] { run.network("net", write("wider", other_model())); }, refusal("takes F32[8, 8]"));
  EXPECT_THAT([&] { run.network("other"); }, refusal("it has net"));
  EXPECT_THAT([&] { run.layer("join"); }, refusal("name it in `only`"));
  EXPECT_EQ(driver->launches.size(), 3);
}

TEST_F(TunedNetworks, APipelineStreamsOne) {
  variables["TILESMITH_WORKER"] = build_dir() / "tests/test_worker";
  const std::string pipeline = R"toml(
[pipeline]
name = "feed"
layers = ["net", "net"]
items = 8
memory = "pinned"
families = ["serial"]
params = { CHUNK = [3], GRAPH = [false] }
)toml";
  EXPECT_THAT(input_error([&] { problems(small_network::with_two_outputs("net", "4") + pipeline); }),
              HasSubstr("'net' cannot be in this pipeline: its `inputs` and `outputs` name 1 and 2 tensors"));
  ASSERT_NO_FATAL_FAILURE(
      build_export(small_network::unfused_layers("2") + small_network::kNetwork + pipeline));
  EXPECT_EQ(Json::parse(read("lib/export.json"))["pipelines"].at(0)["layers"], Json::array({"net", "net"}));
  EXPECT_THAT(read("lib/python/__init__.py"), HasSubstr("_binding.Stage(Net, 0, 1)"));

  void *network = nullptr, *stream = nullptr;
  ASSERT_EQ(call("net_create", &network, path("net.safetensors").c_str(), nullptr), kOk);
  EXPECT_EQ(call("feed_create", &stream, network, nullptr), kInvalidArgument);
  ASSERT_EQ(call("feed_create", &stream, network, network), kOk);
  std::vector<float> x(std::size_t{16} * 4), y(x.size());
  driver->launches.clear();
  ASSERT_EQ(call("feed_run", stream, std::int64_t{4}, x.data(), y.data()), kOk);
  const std::vector<FakeDriver::Launch>& launches = driver->launches;
  ASSERT_EQ(launches.size(), 16) << "chunks of 3 and 1, through twice 4 steps";
  EXPECT_EQ(launches[0].grid, 2);
  EXPECT_EQ(launches[8].grid, 1);
  EXPECT_EQ(launches[4].arguments.at(1), launches[3].arguments.at(3));
  call<void>("feed_destroy", stream);
  call<void>("net_destroy", network);
}

class GpuNetworkExport : public OnGpu {
 protected:
  void export_for_python(const std::string& name) {
    const Outcome exported = tilesmith({"export", path("run"), "--out", path(name)});
    ASSERT_EQ(exported.code, 0) << exported.err;
    run_cmake({"-S", path(name), "-B", path("build")});
    run_cmake({"--build", path("build"), "--target", name + "_python", "--parallel", "8"});
    variables["PYTHONPATH"] = path("build/python");
  }

  void expect_to_pass(const std::vector<std::string>& command) {
    const Outcome outcome = finish(start_program(command));
    EXPECT_EQ(outcome.code, 0) << outcome.out << outcome.err;
  }
};

TEST_F(GpuNetworkExport, PyTorchGetsRightResultsAtAnyBatch) {
  if (finish(start_program({"python3", "-c", "import torch"})).code != 0) GTEST_SKIP() << "needs PyTorch";
  write("net.safetensors", small_network::file_of());
  const Outcome tuned = tune(small_network::with_two_outputs("net", "1, 32"));
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  ASSERT_NO_FATAL_FAILURE(export_for_python("small"));
  expect_to_pass({"python3", source_path("tests/reports/export/app/check_network.py")});
}

TEST_F(GpuNetworkExport, AModelFromPyTorchIsRightInEveryReplayAndUnderTheSanitizer) {
  if (finish(start_program({"python3", "-c", "import onnx, torch"})).code != 0)
    GTEST_SKIP() << "needs PyTorch and ONNX";
  const std::string script = source_path("tests/reports/export/app/check_model.py");
  expect_to_pass({"python3", script, "--write", path("model.onnx")});
  const Outcome tuned = tilesmith({"tune", path("model.onnx"), "--batch", "8", "--dtype", "f16",
                                   "--max-trials", "3", "--out", path("run")});
  ASSERT_EQ(tuned.code, 0) << tuned.err << tuned.out;
  ASSERT_NO_FATAL_FAILURE(export_for_python("residual"));
  expect_to_pass({"python3", script});
  if (finish(start_program({"compute-sanitizer", "--version"})).code != 0) return;
  variables["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1";  // Else a stray access lands in PyTorch's pool.
  expect_to_pass({"compute-sanitizer", "--error-exitcode=1", "python3", script, "Model.test_any_batch"});
}

}  // namespace
}  // namespace tilesmith::test
