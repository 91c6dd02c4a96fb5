// From a part of a PyTorch graph to the blueprint of its engine.
#include <fmt/format.h>

#include "api/job.hpp"
#include "core/base/digest.hpp"
#include "core/base/lists.hpp"
#include "core/base/system_library.hpp"
#include "core/compile/toolkit.hpp"
#include "core/config/settings.hpp"
#include "core/config/toml.hpp"
#include "core/runtime/archive.hpp"
#include "models/import_network.hpp"
#include "python/native/engine.hpp"
#include "python/native/listed_model.hpp"
#include "python/native/requests.hpp"
#include "reports/export/bundle.hpp"
#include "search/strategies/registry.hpp"

namespace tilesmith::python {
namespace {

namespace fs = std::filesystem;

importing::ImportOptions import_options(const Request& request, const ListedModel& model) {
  importing::ImportOptions options{.model = "the graph", .opened = &model};
  request.read("dtype", options.dtype);
  request.read("keeps_linears_exact", options.keeps_linears_exact);
  request.read("batch", options.batches);
  return options;
}

/// A bundle's layout may change with any build, and so may the kernels of the plugins.
std::string identity_of_build(const Environment& environment) {
  std::string identity = toolkit().identity + file_digest(library_of(&identity_of_build));
  for (const fs::path& folder : environment.plugin_dirs) {
    const std::set<fs::path> files(fs::directory_iterator(folder), {});
    for (const fs::path& file : files) identity += file.extension() == ".so" ? file_digest(file) : "";
  }
  return identity;
}

/// What a second process need not work out again. The cache keeps it as it keeps a cubin.
class Memory {
 public:
  Memory(const Environment& environment, const Json& question)
      : cache_(environment.cache_dir, environment.cache_cap_bytes) {
    static const std::string build = identity_of_build(environment);
    key_ = digest(json_text({question, build}));
  }

  std::optional<std::string> answer() const {
    const std::optional<Compiled> kept = cache_.find(key_);
    if (!kept || !kept->binary) return std::nullopt;
    return std::string(kept->binary->cubin.begin(), kept->binary->cubin.end());
  }
  void keep(const std::string& answer) const {
    cache_.keep(key_, {.binary = Binary{.cubin = {answer.begin(), answer.end()}}});
  }

 private:
  CompileCache cache_;
  std::string key_;
};

/// The network's encoded bundle. Nothing if the job was interrupted.
std::optional<std::string> tune_network(const Request& request, const Json& root,
                                        const Environment& environment) {
  const fs::path folder = request.path("folder");
  const api::TuneResult result =
      api::tune_config(folder / "model.toml", &root, folder, tune_options(request));
  if (result.interrupted) return std::nullopt;
  if (result.networks.empty()) throw Error(result.problems.back().error);
  return api::run_job(request.stop, [&] {
    const Store store(folder, Store::Access::read);
    return runtime::encode(
        exports::gather_bundle(store, "", {}, environment, /*serves_other_gpus=*/false).networks.at(0).info);
  });
}

}  // namespace

Json check_search(const Request& request) {
  const Document options{"options", request.fields.at("search")};
  read_settings(Field(options), StrategyRegistry(api::installed_environment({}).plugin_dirs).names());
  return {};
}

Json find_uncovered(const Request& request) {
  const ListedModel model(request.fields.at("listing"));
  return transformed(importing::find_uncovered(import_options(request, model)),
                     [](const importing::Uncovered& each) {
                       return Json{{"name", each.name}, {"op", each.op}, {"reason", each.reason}};
                     });
}

Json import_part(const Request& request) {
  const ListedModel model(request.fields.at("listing"));
  importing::ImportOptions options = import_options(request, model);
  options.out = request.path("folder") / "model.toml";
  const Json summary = importing::import_network_for("tune", options);
  return {{"config", options.out},
          {"digest", file_digest(options.out)},
          {"weights", summary.at("weights")},
          {"inputs", summary.at("network").at("inputs")}};
}

Json recall(const Request& request) {
  const auto answer = Memory(api::installed_environment({}), request.fields.at("question")).answer();
  return answer ? Json::parse(*answer) : Json();
}

Json remember(const Request& request) {
  Memory(api::installed_environment({}), request.fields.at("question"))
      .keep(json_text(request.fields.at("answer")));
  return {};
}

// A bundle holds none of the user's weights, so the cache may keep it.
Json tune_part(const Request& request) {
  const Environment environment = api::installed_environment({});
  const std::string file = request.path("folder") / "model.toml";
  Json root = parse_toml(read_file(file).value(), file).root;
  root["search"] = request.fields.at("search");

  const Memory memory(environment, {root, request.fields.at("gpu")});
  std::optional<std::string> bundle = request.fields.at("may_reuse") ? memory.answer() : std::nullopt;
  if (!bundle) {
    bundle = tune_network(request, root, environment);
    if (!bundle) return {};
    memory.keep(*bundle);
  }

  const int arch = request.fields.at("arch");
  const Compiled guard = CompilePool(environment.compile_options()).submit(WeightGuard::program(arch)).get();
  if (!guard.binary) throw Error("the check of the weights does not compile: " + guard.errors);
  return lend(std::make_shared<Blueprint>(
      Blueprint{runtime::decode<runtime::NetworkInfo>(*bundle), *guard.binary, arch}));
}

}  // namespace tilesmith::python
