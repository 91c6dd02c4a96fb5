#include "module.hpp"

#include <map>
#include <mutex>

#include "table_writer.hpp"
#include "textures.hpp"

namespace tilesmith_export {
namespace {

int device_attribute(int attribute) {
  int device = 0, value = 0;
  check(driver()->get_context_device(&device));
  check(driver()->get_device_attribute(&value, attribute, device));
  return value;
}

int current_arch() {
  return 10 * device_attribute(kDeviceMajor) + device_attribute(kDeviceMinor);
}

/// Launches from the device fail without a word once too many wait. The limit is the whole context's.
void make_room_for_launches(std::size_t count) {
  std::size_t room = 0;
  check(rare_driver().get_limit(&room, kLimitDeviceLaunches));
  if (room < count) check(rare_driver().set_limit(kLimitDeviceLaunches, count));
}

}  // namespace

bool runs_natively(const Kernel& kernel) {
  return current_arch() == kernel.cubin.arch;
}

std::shared_ptr<const Module> Module::load(const Kernel& kernel, bool share) {
  const bool is_native = runs_natively(kernel);
  if (!is_native && (kernel.ptx.code.empty() || current_arch() < kernel.ptx.arch)) return nullptr;
  if (!share) return std::make_shared<const Module>(kernel, is_native);

  static std::mutex mutex;
  static std::map<std::pair<unsigned long long, const Kernel*>, std::weak_ptr<const Module>> loaded;
  unsigned long long context = 0;
  check(driver()->get_context_id(nullptr, &context));
  const std::lock_guard<std::mutex> lock(mutex);
  std::weak_ptr<const Module>& known = loaded[{context, &kernel}];
  std::shared_ptr<const Module> module = known.lock();
  if (!module) known = module = std::make_shared<const Module>(kernel, is_native);
  return module;
}

Module::Module(const Kernel& kernel, bool is_native)
    : is_native_(is_native), can_overlap_(is_native || kernel.ptx.arch >= 90) {
  check(driver()->get_context(&context_));
  if (kernel.device_launches > 0) make_room_for_launches(kernel.device_launches);
  if (!kernel.prepare.tables.empty() || !kernel.run.tables.empty())
    table_writer_ = std::make_shared<TableWriter>();
  textures_ = std::make_shared<Textures>();
  const Image& image = is_native ? kernel.cubin : kernel.ptx;
  check(driver()->load_module(module_.receiver(driver()->unload_module), image.code.c_str()));
  CUmod_st* const module = module_.get();
  for (const std::string& symbol : image.functions) {
    Function& function = functions_.emplace_back();
    int static_bytes = 0;
    check(driver()->get_function(&function.handle, module, symbol.c_str()));
    check(driver()->get_function_attribute(&function.most_threads, kFunctionMostThreads, function.handle));
    check(driver()->get_function_attribute(&static_bytes, kFunctionStaticShared, function.handle));
    // A launch may ask for more at another size, so opt into all there is.
    function.most_shared_bytes = device_attribute(kDeviceSharedMemory) - static_bytes;
    check(driver()->set_function_attribute(function.handle, kFunctionDynamicShared,
                                           function.most_shared_bytes));
  }
  for (const std::string& symbol : image.constants) {
    std::size_t bytes = 0;
    check(driver()->get_global(&constants_.emplace_back(), &bytes, module, symbol.c_str()));
  }
}

std::int64_t Module::resident_blocks(const Function& function, const LaunchConfig& config) const {
  const ContextScope scope(context_);
  int count = 0, device = 0, sms = 0;
  if (config.attribute_count > 0 && config.attributes->id == kLaunchCluster) {
    const unsigned* const cluster = config.attributes->values;
    LaunchConfig clusters = config;
    clusters.attribute_count = 1;
    rare_driver().count_clusters(&count, function.handle, &clusters);
    return std::int64_t{count} * cluster[0] * cluster[1] * cluster[2];
  }
  const auto threads = static_cast<int>(config.block[0] * config.block[1] * config.block[2]);
  rare_driver().count_blocks_per_sm(&count, function.handle, threads, config.shared_bytes);
  driver()->get_context_device(&device);
  driver()->get_device_attribute(&sms, kDeviceSms, device);
  return std::int64_t{count} * sms;
}

}  // namespace tilesmith_export
