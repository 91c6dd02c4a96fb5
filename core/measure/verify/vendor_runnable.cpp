#include <nlohmann/json.hpp>

#include "core/base/lists.hpp"
#include "core/measure/verify/runnable.hpp"

namespace tilesmith {
namespace {

class VendorRunnable final : public Runnable {
 public:
  VendorRunnable(const Context& context, const Plugin& plugin, const VendorCall& call)
      : context_(context),
        plugin_(plugin),
        baseline_(plugin, call),
        workspace_(allocate(baseline_.workspace_bytes)) {}

  void enqueue(const BufferSet& buffers, std::size_t /*set*/) override {
    auto pointers =
        transformed(buffers, [](const auto& buffer) { return reinterpret_cast<void*>(buffer.second); });
    plugin_.ask([&](const tilesmith_reply* reply) {
      return plugin_.functions().baseline_run(baseline_.handle.get(), pointers.data(),
                                              reinterpret_cast<void*>(workspace_.get()), context_.stream(),
                                              reply);
    });
  }

  bool is_vendor() const override { return true; }
  std::string label() const override { return baseline_.label; }

 private:
  const Context& context_;
  const Plugin& plugin_;
  VendorBaseline baseline_;
  DeviceMemory workspace_;
};

}  // namespace

VendorBaseline::VendorBaseline(const Plugin& plugin, const VendorCall& call)
    : handle(nullptr, plugin.functions().baseline_destroy) {
  const Json answer = plugin.ask([&](const tilesmith_reply* reply) {
    tilesmith_baseline* created = nullptr;
    const tilesmith_status status = plugin.functions().baseline_create(
        call.name.c_str(), call.problem.c_str(), call.choices.data(), call.choices.size(), &created, reply);
    if (status == TILESMITH_OK) handle.reset(created);
    return status;
  });
  label = answer.value("label", "");
  workspace_bytes = answer.value("workspace_bytes", std::int64_t{0});
}

std::unique_ptr<Runnable> make_vendor_runnable(const Context& context, const Plugin& plugin,
                                               const VendorCall& call) {
  return std::make_unique<VendorRunnable>(context, plugin, call);
}

}  // namespace tilesmith
