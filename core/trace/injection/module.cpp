// The library that the CUDA driver and NVTX load into a traced program. Whatever goes wrong here, that
// program must run on.
#include <fmt/format.h>
#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#include "core/counters/cupti.hpp"
#include "core/trace/injection/activity.hpp"
#include "core/trace/injection/last_words.hpp"

#define TILESMITH_ACTIVITY(function, ...) \
  check_cupti(TILESMITH_CUPTI_FUNCTION(function)(__VA_ARGS__), #function)

namespace tilesmith::trace {
namespace {

/// CUPTI keeps a buffer until all the work in it has ended. So this is about what SIGKILL can lose.
constexpr std::size_t kBufferBytes = 1 << 20;
constexpr std::chrono::milliseconds kFlushPeriod{100};

/// These only read the caller's own state. Frameworks make several for each launch, and recording one takes
/// longer than it does.
bool is_trivial_call(const std::string& name) {
  static const std::set<std::string> names{
      "cudaGetDevice",         "cudaGetLastError",         "cudaPeekAtLastError",
      "cudaStreamIsCapturing", "cudaStreamGetCaptureInfo", "cudaStreamGetPriority",
      "cudaGetErrorString",    "cudaDeviceGetAttribute",   "cuCtxGetCurrent",
      "cuCtxGetDevice",        "cuDeviceGetAttribute",     "cuDevicePrimaryCtxGetState",
      "cuGetProcAddress",      "cuKernelGetName",          "cuStreamIsCapturing",
      "cuStreamGetCaptureInfo"};
  return names.contains(name);
}

/// The trace of this process. It is never destroyed, as CUDA calls back until the very end.
class Tracer {
 public:
  explicit Tracer(const std::filesystem::path& file) : writer_(file, program_invocation_short_name) {
    if (!writer_.flush()) throw Error("cannot write " + file.string());
  }

  /// A forked child has a copy of its parent's, with the callbacks and the exit handler.
  bool is_inherited() const { return ::getpid() != process_; }

  void add_fact(const char* name, const std::string& note) {
    if (is_inherited()) return;
    const std::lock_guard lock(mutex_);
    writer_.add_fact(name, note);
    writer_.flush();
  }

  void take(std::uint8_t* buffer, std::size_t bytes, CUcontext context, std::uint32_t stream) {
    if (is_inherited()) return;
    static const auto next = TILESMITH_CUPTI_FUNCTION(cuptiActivityGetNextRecord);
    std::size_t dropped = 0;
    TILESMITH_CUPTI_FUNCTION(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
    const std::lock_guard lock(mutex_);
    for (CUpti_Activity* record = nullptr; next(buffer, bytes, &record) == CUPTI_SUCCESS;)
      translator_.add(*record);
    dropped += translator_.take_unfinished();
    if (dropped > 0) writer_.add_fact(fact::kDropped, "", dropped);
    if (ended_) writer_.add({.kind = Kind::end});
    writer_.flush();
  }

  /// Saves the records of work that has ended. False once there is no need to any more.
  bool flush() {
    const std::lock_guard lock(flushing_);
    if (!ended_) TILESMITH_CUPTI_FUNCTION(cuptiActivityFlushAll)(0);
    return !ended_;
  }

  void finish() {
    if (is_inherited()) return;
    const std::lock_guard flushing(flushing_);
    TILESMITH_CUPTI_FUNCTION(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    const std::lock_guard lock(mutex_);
    ended_ = true;
    writer_.add({.kind = Kind::end, .start = now(), .end = now()});
    writer_.flush();
  }

 private:
  const pid_t process_ = ::getpid();
  std::mutex flushing_, mutex_;  ///< In this order. A flush calls `take`, perhaps on another thread.
  Writer writer_;
  ActivityTranslator translator_{writer_};
  bool ended_ = false;
};

Tracer* tracer = nullptr;

template <class Action>
void warning_on_error(const Action& action) {
  try {
    action();
  } catch (const std::exception& error) {
    if (tracer != nullptr) return tracer->add_fact(fact::kWarning, error.what());
    fmt::print(stderr, "tilesmith: this process is not traced: {}\n", error.what());
  }
}

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *buffer = static_cast<std::uint8_t*>(std::malloc(kBufferBytes));
  *bytes = *buffer != nullptr ? kBufferBytes : 0;
  *most_records = 0;
}

void CUPTIAPI take_buffer(CUcontext context, std::uint32_t stream, std::uint8_t* buffer, std::size_t /*size*/,
                          std::size_t used) {
  warning_on_error([&] { tracer->take(buffer, used, context, stream); });
  std::free(buffer);
}

/// One by one: with a whole API enabled, even the calls that are then disabled cost half a microsecond.
void enable_calls(bool trivial_too) {
  const auto enable_api = [&](CUpti_ActivityKind api, const auto& enable) {
    constexpr CUpti_CallbackId kBeyondAll = 2048;  // The CUPTI that is loaded may know more than our headers.
    for (CUpti_CallbackId id = 1; id < kBeyondAll; ++id) {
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
  if (result != CUPTI_SUCCESS) tracer->add_fact(fact::kNoPaging, result_name(result));
}

void keep_flushing() {
  sigset_t all, before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // The program's signals are not for this thread.
  std::thread([] {
    warning_on_error([] {
      while (!sleep_unless_dying(kFlushPeriod) && tracer->flush()) {
      }
      tracer->finish();
    });
    allow_death();
  }).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

/// A program's first NVTX range may come before or after its first CUDA call, and it may fork in between.
void start_once() {
  static std::atomic<pid_t> started_in = 0;
  const char* stem = std::getenv(kStemVariable);
  if (stem == nullptr || started_in.exchange(::getpid()) == ::getpid()) return;
  // After an exec, or in another container, the pid may have been seen before.
  tracer =
      new Tracer(fmt::format("{}{}-{}-{:x}{}", stem, host_name(), ::getpid(), now() & 0xFFFFFF, kExtension));
  TILESMITH_ACTIVITY(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
  TILESMITH_ACTIVITY(cuptiActivityRegisterCallbacks, lend_buffer, take_buffer);
  for (const auto kind :
       {CUPTI_ACTIVITY_KIND_DEVICE, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_MARKER}) {
    TILESMITH_ACTIVITY(cuptiActivityEnable, kind);
  }
  enable_calls(std::getenv(kAllCallsVariable) != nullptr);
  wait_at_fatal_signals();
  keep_flushing();
  std::atexit([] { warning_on_error([] { tracer->finish(); }); });
}

}  // namespace
}  // namespace tilesmith::trace

using namespace tilesmith;

extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  trace::warning_on_error([] {
    trace::start_once();
    if (trace::tracer == nullptr) return;
    trace::tracer->add_fact(trace::fact::kCuda, "");
    trace::try_unified_memory_counters();
  });
  return 1;
}

/// Each copy of NVTX in the program calls this, and CUPTI then records its ranges.
extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(void* get_export_table) {
  int attached = 0;
  trace::warning_on_error([&] {
    // The child of a process that has started CUDA must not call CUPTI.
    if (trace::tracer != nullptr && trace::tracer->is_inherited()) return;
    trace::start_once();
    attached = cupti_library().function<int (*)(void*)>("InitializeInjectionNvtx2")(get_export_table);
  });
  return attached;
}
