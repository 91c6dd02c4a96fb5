// What an export's typed C functions do, for any layer or network of a run. Each gives a runtime::Status.
#include "api/job.hpp"
#include "core/base/lists.hpp"
#include "python/native/requests.hpp"
#include "reports/export/bundle.hpp"
#include "reports/export/python_module.hpp"
#include "reports/export/summary.hpp"

namespace tilesmith::python {

using runtime::Address;
using runtime::Status;
using runtime::Stream;

struct Handle {
  std::shared_ptr<const exports::Bundle> bundle;
  std::optional<runtime::Layer> layer;  ///< One of these two is set.
  std::optional<runtime::Network> network;
};

Json load(const Request& request) {
  const auto gather = [&] {
    Environment asked;
    std::vector<std::string> only;
    request.read("cache_dir", asked.cache_dir);
    request.read("only", only);
    return std::make_shared<exports::Bundle>(
        exports::gather_bundle(Store(request.path("run"), Store::Access::read), request.fields.at("name"),
                               only, api::installed_environment(asked)));
  };
  const auto bundle = api::run_job(request.stop, gather);
  if (!bundle) return {};
  Json weights = Json::object();
  for (const exports::Network& network : (*bundle)->networks) {
    if (network.weights_file) weights[network.name] = std::filesystem::absolute(*network.weights_file);
  }
  (*bundle)->pipelines.clear();
  return {{"summary", exports::summary_json(**bundle)},
          {"classes", exports::write_python_classes(**bundle)},
          {"weights", weights},
          {"bundle", lend(*bundle)}};
}

/// For a network, the only one of the `weights` is the path of their file.
TILESMITH_FOR_PYTHON Status tilesmith_python_create(const Reference* bundle, const char* id, Handle** handle,
                                                    const void* const* weights, Stream stream) {
  return runtime::create_handle(handle, [&](Handle& made) {
    made.bundle = std::static_pointer_cast<const exports::Bundle>(*bundle);
    if (const auto* layer = find_in(made.bundle->layers, id, &exports::Layer::id))
      return made.layer.emplace().set_up(layer->info, std::vector(weights, weights + layer->weights.size()),
                                         stream);
    return made.network.emplace().set_up(find_in(made.bundle->networks, id, &exports::Network::id)->info,
                                         static_cast<const char*>(weights[0]), stream);
  });
}

TILESMITH_FOR_PYTHON std::size_t tilesmith_python_workspace_size(const Handle* handle, std::int64_t n,
                                                                 std::int64_t length) {
  return handle->layer ? handle->layer->workspace_size({n, length})
                       : handle->network->workspace_size({n, length});
}

TILESMITH_FOR_PYTHON std::size_t tilesmith_python_workspace_size_aligned(const Handle* handle, std::int64_t n,
                                                                         std::int64_t length) {
  return handle->layer->workspace_size_aligned({n, length});
}

TILESMITH_FOR_PYTHON runtime::Match tilesmith_python_match(const Handle* handle, std::int64_t n,
                                                           std::int64_t length, std::size_t alignment) {
  return handle->layer->match({n, length}, alignment);
}

/// Without `weights`, it uses those that the handle has packed.
TILESMITH_FOR_PYTHON Status tilesmith_python_run(const Handle* handle, const void* const* weights,
                                                 std::int64_t n, std::int64_t length,
                                                 const std::uint64_t* inputs, Address workspace,
                                                 Stream stream) {
  if (handle->network) return handle->network->enqueue({n, length}, inputs, workspace, stream);
  return weights != nullptr ? handle->layer->enqueue_with(weights, {n, length}, inputs, workspace, stream)
                            : handle->layer->enqueue({n, length}, inputs, workspace, stream);
}

TILESMITH_FOR_PYTHON void tilesmith_python_destroy(const Handle* handle) {
  delete handle;
}

TILESMITH_FOR_PYTHON const char* tilesmith_python_describe(Status status) {
  return status == Status::bad_weights ? runtime::last_weights_error() : runtime::describe(status);
}

}  // namespace tilesmith::python
