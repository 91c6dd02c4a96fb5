#include "core/kernel/plugins/plugin.hpp"

#include <fmt/format.h>

#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>

#include "core/base/serialize.hpp"

namespace tilesmith {

Plugin::Plugin(const std::filesystem::path& file) : file_(std::filesystem::absolute(file)), library_(file_) {
  const auto entry = library_.find<decltype(tilesmith_plugin_entry)>(kPluginEntry);
  const tilesmith_plugin* table = entry != nullptr ? entry() : nullptr;
  if (table == nullptr || table->struct_size < offsetof(tilesmith_plugin, manifest)) {
    throw InputError(
        fmt::format("{}: not a tilesmith plugin, as it has no working {}; move it out of the plugin folder",
                    file_.string(), kPluginEntry));
  }
  if (table->abi_major != TILESMITH_ABI_MAJOR) {
    throw InputError(fmt::format("{}: built for plugin ABI {}, but this tilesmith has ABI {}; rebuild it",
                                 file_.string(), table->abi_major, TILESMITH_ABI_MAJOR));
  }
  std::memcpy(&functions_, table, std::min(table->struct_size, sizeof functions_));
  if (functions_.manifest == nullptr ||
      (functions_.describe == nullptr && functions_.describe_for_device == nullptr)) {
    throw InputError(file_.string() +
                     ": a plugin must have the function `manifest`, and `describe` or `describe_for_device`");
  }
}

bool Plugin::has_baselines() const {
  return functions_.baseline_probe != nullptr && functions_.baseline_options != nullptr &&
         functions_.baseline_create != nullptr && functions_.baseline_run != nullptr &&
         functions_.baseline_destroy != nullptr;
}

Json Plugin::ask(const std::function<tilesmith_status(const tilesmith_reply*)>& call) const {
  std::string text = "null";
  const tilesmith_reply reply{sizeof(tilesmith_reply), &text, [](void* context, const char* json) noexcept {
                                if (json != nullptr) *static_cast<std::string*>(context) = json;
                              }};
  static std::mutex one_at_a_time;  // As the plugin interface promises.
  std::unique_lock lock(one_at_a_time);
  const tilesmith_status status = call(&reply);
  lock.unlock();
  Json answer = Json::parse(text, nullptr, false);
  if (answer.is_discarded()) throw Error(file_.string() + ": the plugin's reply is not JSON");
  if (status == TILESMITH_OK) return answer;
  const auto member = [&answer](const char* key, const char* fallback) {
    return answer.contains(key) && answer[key].is_string() ? answer[key].get<std::string>() : fallback;
  };
  throw PluginRefusal(status, member("message", "the plugin gave no reason"), member("key", ""));
}

Json Plugin::with_known_schema(Json answer) const {
  if (!answer.contains("schema") || answer["schema"] != TILESMITH_SCHEMA) {
    throw InputError(fmt::format("{}: the plugin's reply lacks \"schema\": {}; it may need a newer tilesmith",
                                 file_.string(), TILESMITH_SCHEMA));
  }
  return answer;
}

Json Plugin::manifest() const {
  return with_known_schema(ask(functions_.manifest));
}

Json Plugin::describe(const std::string& problem, const tilesmith_device& device) const {
  return with_known_schema(ask([&](const tilesmith_reply* reply) {
    if (functions_.describe_for_device == nullptr) return functions_.describe(problem.c_str(), reply);
    return functions_.describe_for_device(problem.c_str(), &device, reply);
  }));
}

TILESMITH_JSON_FIELDS(VendorCall, plugin_file, name, problem, choices)

}  // namespace tilesmith
