#include "plugins/common/sdk/plugin.hpp"

#include <nlohmann/json.hpp>

struct tilesmith_baseline {
  tilesmith::plugin::Baseline call;
};

namespace tilesmith::plugin {
namespace {

const Definition& definition() {
  static const Definition plugin = define_plugin();
  return plugin;
}

const Vendor& find_vendor(const std::string& name) {
  for (const Vendor& vendor : definition().vendors) {
    if (name == vendor.name) return vendor;
  }
  throw Unavailable("the " + definition().name + " plugin has no baseline named " + name);
}

void check_choices(std::span<const std::uint32_t> choices, std::span<const std::uint32_t> options) {
  if (choices.size() != options.size())
    throw std::invalid_argument("a baseline needs one choice for each stage");
  if (!std::ranges::equal(choices, options, std::less()))
    throw std::invalid_argument("a choice is beyond its stage's options");
}

void send_reply(const tilesmith_reply* reply, const Json& json) {
  reply->send(reply->context, json.dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
}

tilesmith_status send_failure(const tilesmith_reply* reply, tilesmith_status status, const char* message,
                              const char* key = nullptr) noexcept {
  try {
    Json json = {{"message", message}};
    if (key) json["key"] = key;
    send_reply(reply, json);
  } catch (...) {
    reply->send(reply->context, R"({"message": "the plugin ran out of memory"})");
  }
  return status;
}

/// Runs `body`, and turns whatever it throws into a status and a reply.
template <class Body>
tilesmith_status guarded(const tilesmith_reply* reply, Body body) noexcept {
  try {
    body();
    return TILESMITH_OK;
  } catch (const BadProblem& error) {
    return send_failure(reply, TILESMITH_BAD_PROBLEM, error.what(), error.key().c_str());
  } catch (const Unavailable& error) {
    return send_failure(reply, TILESMITH_UNAVAILABLE, error.what());
  } catch (const std::exception& error) {
    return send_failure(reply, TILESMITH_FAILED, error.what());
  } catch (...) {
    return send_failure(reply, TILESMITH_FAILED, "the plugin threw an unknown exception");
  }
}

tilesmith_status on_manifest(const tilesmith_reply* reply) {
  return guarded(reply, [&] { send_reply(reply, manifest_json(definition())); });
}

tilesmith_status on_describe(const char* problem, const tilesmith_device* device,
                             const tilesmith_reply* reply) {
  return guarded(reply, [&] {
    send_reply(reply, description_json(definition(), definition().describe(Json::parse(problem), *device)));
  });
}

tilesmith_status on_probe(const char* name, const tilesmith_reply* reply) {
  return guarded(reply, [&] { send_reply(reply, {{"version", find_vendor(name).version()}}); });
}

tilesmith_status on_options(const char* name, const char* problem, const tilesmith_reply* reply) {
  return guarded(reply, [&] {
    const Vendor& vendor = find_vendor(name);
    const Json keys = Json::parse(problem);
    Json answer{{"stages", vendor.options(keys)}};
    if (vendor.unlikely != nullptr) answer["unlikely"] = vendor.unlikely(keys);
    send_reply(reply, answer);
  });
}

tilesmith_status on_create(const char* name, const char* problem, const uint32_t* choices, size_t stages,
                           tilesmith_baseline** baseline, const tilesmith_reply* reply) {
  return guarded(reply, [&] {
    const Vendor& vendor = find_vendor(name);
    const Json keys = Json::parse(problem);
    check_choices({choices, stages}, vendor.options(keys));
    auto created = std::make_unique<tilesmith_baseline>();
    created->call = vendor.create(keys, {choices, stages});
    send_reply(reply, {{"label", created->call.label}, {"workspace_bytes", created->call.workspace_bytes}});
    *baseline = created.release();
  });
}

tilesmith_status on_run(tilesmith_baseline* baseline, void* const* buffers, void* workspace, void* stream,
                        const tilesmith_reply* reply) {
  return guarded(reply, [&] { baseline->call.run(buffers, workspace, stream); });
}

void on_destroy(tilesmith_baseline* baseline) {
  delete baseline;
}

}  // namespace
}  // namespace tilesmith::plugin

const tilesmith_plugin* tilesmith_plugin_entry() {
  using namespace tilesmith::plugin;
  static constexpr tilesmith_plugin table = {
      .struct_size = sizeof(tilesmith_plugin),
      .abi_major = TILESMITH_ABI_MAJOR,
      .abi_minor = TILESMITH_ABI_MINOR,
      .manifest = on_manifest,
      .baseline_probe = on_probe,
      .baseline_options = on_options,
      .baseline_create = on_create,
      .baseline_run = on_run,
      .baseline_destroy = on_destroy,
      .describe_for_device = on_describe,
  };
  return &table;
}
