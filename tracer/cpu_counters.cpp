#include "tracer/cpu_counters.hpp"

#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace tilesmith::trace {
namespace {

struct PerfEvent {
  const char* name;
  std::uint32_t type;
  std::uint64_t config;
};

constexpr std::array kPerfEvents{
    PerfEvent{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    PerfEvent{"instructions", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    PerfEvent{"cache_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    PerfEvent{"branch_misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES},
    PerfEvent{"task_clock_ns", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
    PerfEvent{"page_faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
};

std::string perf_obstacle() {
  if (errno == EACCES || errno == EPERM)
    return "not permitted; set kernel.perf_event_paranoid to 2, and let a container call perf_event_open";
  return errno == ENOENT || errno == ENODEV || errno == ENOSYS || errno == EOPNOTSUPP
             ? "this machine has no such counter"
             : errno_text();
}

}  // namespace

CpuCounters::CpuCounters() {
  for (const auto& [name, type, config] : kPerfEvents) {
    perf_event_attr attributes{.type = type, .size = sizeof attributes, .config = config};
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    // Off for this thread, and on in a child from its exec.
    attributes.disabled = attributes.inherit = attributes.enable_on_exec = 1;
    attributes.exclude_kernel = attributes.exclude_hv = 1;
    FileDescriptor file(
        static_cast<int>(::syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC)));
    std::string obstacle = file.get() < 0 ? perf_obstacle() : "it was never counted";
    counters_.push_back({name, std::move(file), std::move(obstacle)});
  }
}

void CpuCounters::write(Writer& writer) const {
  for (const auto& [name, file, obstacle] : counters_) {
    struct {
      std::uint64_t count, enabled_ns, running_ns;
    } read{};
    Event event{.kind = Kind::cpu_counter, .name = writer.text(name)};
    if (::read(file.get(), &read, sizeof read) == sizeof read && read.running_ns > 0) {
      // Counters take turns if there are too few.
      const double share = static_cast<double>(read.running_ns) / static_cast<double>(read.enabled_ns);
      event.amount = static_cast<std::uint64_t>(static_cast<double>(read.count) / share);
    } else {
      event.note = writer.text(obstacle);
    }
    writer.add(event);
  }
}

}  // namespace tilesmith::trace
