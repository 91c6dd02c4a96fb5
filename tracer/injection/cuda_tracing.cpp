#include <set>
#include <vector>

#include "core/gpu/counters/cupti.hpp"
#include "tracer/injection/activity.hpp"
#include "tracer/injection/libraries/calls.hpp"
#include "tracer/injection/process_trace.hpp"
#include "tracer/injection/record_buffers.hpp"
#include "tracer/injection/start.hpp"

#define TILESMITH_ACTIVITY(function, ...) \
  check_cupti(TILESMITH_CUPTI_FUNCTION(function)(__VA_ARGS__), #function)

namespace tilesmith::trace {
namespace {

/// These only read the caller's own state, or work out an occupancy. Frameworks make several for each launch,
/// and recording one takes longer than it does.
bool is_trivial_call(const std::string& name) {
  static const std::set<std::string> names{
      "cudaGetDevice",         "cudaGetLastError",         "cudaPeekAtLastError",
      "cudaStreamIsCapturing", "cudaStreamGetCaptureInfo", "cudaStreamGetPriority",
      "cudaGetErrorString",    "cudaDeviceGetAttribute",   "cuCtxGetCurrent",
      "cuCtxGetDevice",        "cuDeviceGetAttribute",     "cuDevicePrimaryCtxGetState",
      "cuGetProcAddress",      "cuKernelGetName",          "cuStreamIsCapturing",
      "cuStreamGetCaptureInfo"};
  return names.contains(name) || name.starts_with("cuOccupancy") || name.starts_with("cudaOccupancy");
}

pid_t cuda_process = 0;

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *buffer = take_record_buffer();
  *bytes = *buffer != nullptr ? kRecordBufferBytes : 0;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer, std::size_t /*size*/,
                          std::size_t used) {
  if (::getpid() != cuda_process) return;  // A forked child has its parent's records.
  warning_on_error([&] {
    static const auto next = TILESMITH_CUPTI_FUNCTION(cuptiActivityGetNextRecord);
    std::size_t dropped = 0;
    TILESMITH_CUPTI_FUNCTION(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
    ProcessTrace::current().write([&](Writer& writer) {
      static ActivityTranslator& translator = *new ActivityTranslator(writer);
      for (CUpti_Activity* record = nullptr; next(buffer, used, &record) == CUPTI_SUCCESS;)
        translator.add(*record);
      dropped += translator.take_unfinished();
      if (dropped > 0) writer.add_fact(fact::kDropped, "", dropped);
    });
  });
  return_record_buffer(buffer);
}

void fetch_records(bool final) {
  write_library_calls();
  TILESMITH_CUPTI_FUNCTION(cuptiActivityFlushAll)(final ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
}

/// One by one: with a whole API enabled, even the calls that are then disabled cost half a microsecond.
void enable_calls(bool trivial_too) {
  // The program may have loaded an older CUPTI than ours, as PyTorch's wheels do.
  if (!cupti_library().has("cuptiActivityEnableRuntimeApi")) {
    for (const auto api : {CUPTI_ACTIVITY_KIND_RUNTIME, CUPTI_ACTIVITY_KIND_DRIVER})
      TILESMITH_ACTIVITY(cuptiActivityEnable, api);
    return;
  }
  const auto enable_api = [&](CUpti_ActivityKind api, const auto& enable) {
    for (CUpti_CallbackId id = 1; id < kBeyondAllCallbacks; ++id) {
      const std::string name = call_name(api, id);
      if (!name.empty() && (trivial_too || !is_trivial_call(name))) enable(id, 1);
    }
  };
  enable_api(CUPTI_ACTIVITY_KIND_RUNTIME, TILESMITH_CUPTI_FUNCTION(cuptiActivityEnableRuntimeApi));
  enable_api(CUPTI_ACTIVITY_KIND_DRIVER, TILESMITH_CUPTI_FUNCTION(cuptiActivityEnableDriverApi));
}

/// Many systems have no such counters, and few programs would miss them.
void try_unified_memory_counters() {
  std::vector<CUpti_ActivityUnifiedMemoryCounterConfig> counters;
  for (const auto kind : {CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOD,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT,
                          CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT}) {
    counters.push_back({CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_SCOPE_PROCESS_ALL_DEVICES, kind, 0, 1});
  }
  CUptiResult result =
      TILESMITH_CUPTI_FUNCTION(cuptiActivityConfigureUnifiedMemoryCounter)(counters.data(), counters.size());
  if (result == CUPTI_SUCCESS)
    result = TILESMITH_CUPTI_FUNCTION(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER);
  if (result != CUPTI_SUCCESS) ProcessTrace::current().add_fact(fact::kNoPaging, result_name(result));
}

}  // namespace

void start_tracing_cuda() {
  cuda_process = ::getpid();
  ProcessTrace& trace = ProcessTrace::current();
  trace.add_fact(fact::kCuda, "");
  TILESMITH_ACTIVITY(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  std::uint8_t are_cleared = 1;
  std::size_t size = sizeof are_cleared;
  TILESMITH_ACTIVITY(cuptiActivitySetAttribute, CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size,
                     &are_cleared);
  TILESMITH_ACTIVITY(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer);
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET}) {
    TILESMITH_ACTIVITY(cuptiActivityEnable, kind);
  }
  trace.fetch_with(fetch_records);
  start_noting_library_calls();
  enable_calls(std::getenv(kAllCallsVariable) != nullptr);
  try_unified_memory_counters();
}

}  // namespace tilesmith::trace
