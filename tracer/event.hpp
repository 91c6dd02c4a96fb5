#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

// A .trace file is the header and then events, as they lie in memory. It is only ever appended to, so one
// that a crash cut short is whole up to its last event. Kinds may be added, and a reader skips those it
// lacks.

namespace tilesmith::trace {

inline constexpr std::string_view kMagic = "tilesmith trace ";
inline constexpr std::string_view kHeader = "tilesmith trace 1\n";
inline constexpr const char* kExtension = ".trace";

enum class Kind : std::uint32_t {
  text,         ///< The next text, counted from 1. Its `amount` bytes follow the event.
  fact,         ///< A `name` with a `note` or an `amount`.
  gpu,          ///< The `name` of a `device`, and its UUID as the `note`.
  kernel,       ///< `note` is the shape of its launch.
  copy,         ///< Of `amount` bytes, as the next is.
  memset,       //
  call,         ///< To the runtime or the driver.
  range_start,  ///< Of NVTX. `note` is its domain. An `amount` pairs it with its end, and 0 is a push.
  range_end,    //
  mark,         ///< An instant of NVTX.
  migration,    ///< Of `amount` bytes of unified memory.
  fault,        ///< `amount` page faults in unified memory.
  sample,       ///< The `amount` that the sensor `name` of a `device` read.
  cpu_counter,  ///< The `amount` for the whole program, or as the `note` why there is none.
  end,          ///< Nothing is missing before this.

  library_call,  ///< To cuBLAS, cuBLASLt or cuDNN. `note` has its sizes and types, as a JSON object.

  // A launcher's file has these for all its processes. Their `device` is the pid.
  program,  ///< The `name` of a process.
  frame,  ///< The next frame, counted from 1: a function's `name`, and its source line or else its module as
          ///< the `note`. `amount` is the frame that called it, or 0.
  native_stack,   ///< The thread ran or was ready to, with the frame `amount` innermost.
  waiting_stack,  ///< The same for a thread that was blocked.
  python_stack,   ///< The same for its Python code, whether it ran or not.
};
inline constexpr Kind kLastKind = Kind::python_stack;

/// A place among the file's texts. 0 is the empty one.
using TextId = std::uint32_t;

struct Event {
  Kind kind = Kind::text;
  TextId name = 0, note = 0;
  std::uint32_t device = 0;
  std::uint32_t lane = 0;         ///< The stream, or the thread.
  std::uint32_t correlation = 0;  ///< Ties a call to the work that it gave the GPU.
  std::uint64_t start = 0, end = 0;
  std::uint64_t amount = 0;

  std::uint64_t duration() const { return end - start; }
  bool is_on_gpu() const { return kind == Kind::kernel || kind == Kind::copy || kind == Kind::memset; }
};
static_assert(sizeof(Event) == 48, "an event is stored as it is, and so may have no padding");

/// Nanoseconds on CUPTI's clock.
inline std::uint64_t now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// The names of facts.
namespace fact {
inline constexpr const char* kHost = "host";
inline constexpr const char* kProgram = "program";  ///< For a launcher, the whole command.
inline constexpr const char* kPid = "pid";
inline constexpr const char* kRank = "rank";
inline constexpr const char* kCuda = "cuda";        ///< The process started CUDA, and not NVTX alone.
inline constexpr const char* kDropped = "dropped";  ///< Records that CUPTI lost. These add up.
inline constexpr const char* kWarning = "warning";
inline constexpr const char* kNoPaging = "no_paging";  ///< Why unified memory is not traced.
inline constexpr const char* kLauncher = "launcher";   ///< Marks the file of `tilesmith trace` itself.
inline constexpr const char* kWall = "wall_ns";
inline constexpr const char* kFailure = "failure";  ///< How the program ended, unless it ended well.
}  // namespace fact

/// The names of samples.
namespace sensor {
inline constexpr const char* kMilliwatts = "power_mw";
inline constexpr const char* kMillijoules = "energy_mj";
inline constexpr const char* kSmMhz = "sm_clock_mhz";
inline constexpr const char* kMemoryMhz = "memory_clock_mhz";
inline constexpr const char* kMemoryBytes = "memory_bytes";
}  // namespace sensor

/// What the launcher tells the injected library: how its file's path begins, and whether to skip no call.
inline constexpr const char* kStemVariable = "TILESMITH_TRACE_STEM";
inline constexpr const char* kAllCallsVariable = "TILESMITH_TRACE_ALL_CALLS";

}  // namespace tilesmith::trace
