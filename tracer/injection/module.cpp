// The entry points of the library that the CUDA driver, NVTX and hooks.so load into a traced program.
#include "tracer/injection/libraries/calls.hpp"
#include "tracer/injection/process_trace.hpp"
#include "tracer/injection/start.hpp"
#include "tracer/value_format.hpp"

using namespace tilesmith::trace;

extern "C" {
__attribute__((visibility("default"))) HandlerSlot* TilesmithHandlerSlot = nullptr;
}

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  if (TilesmithHandlerSlot != nullptr) *TilesmithHandlerSlot = follow_library_call;
  static std::atomic_flag started;
  const char* values = std::getenv(kValuesVariable);
  if (!started.test_and_set())
    warning_on_error([values] { values != nullptr ? start_tracing_values(values) : start_tracing_cuda(); });
  return 1;
}

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(void* get_export_table) {
  return attach_nvtx(get_export_table) ? 1 : 0;
}

extern "C" __attribute__((visibility("default"))) Word TilesmithLibraryCall(Hook& hook,
                                                                            const CallArguments& arguments) {
  return follow_library_call(hook, arguments);
}
