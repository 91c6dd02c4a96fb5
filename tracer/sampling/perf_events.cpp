#include "tracer/sampling/perf_events.hpp"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <ctime>
#include <optional>

#include "core/base/error.hpp"

namespace tilesmith::trace {
namespace {

/// The general registers and the program counter, and the place of each in `Registers`.
constexpr std::uint64_t kRegisterMask = 0xFF01FF;
constexpr std::array<std::size_t, 17> kRegisterPlaces{0, 3, 2,  1,  4,  5,  6,  7, 16,
                                                      8, 9, 10, 11, 12, 13, 14, 15};

/// What any user may lock for each CPU.
constexpr std::size_t kLeastRingBytes = 512 << 10;

perf_event_attr software_event(std::uint64_t which, std::uint64_t period) {
  perf_event_attr event{.type = PERF_TYPE_SOFTWARE, .size = sizeof event, .config = which};
  event.sample_period = period;
  event.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER;
  event.sample_regs_user = kRegisterMask;
  event.disabled = event.inherit = event.enable_on_exec = event.sample_id_all = event.use_clockid = 1;
  event.clockid = CLOCK_REALTIME;
  return event;
}

FileDescriptor open_event(perf_event_attr event, int cpu) {
  return FileDescriptor(
      static_cast<int>(::syscall(SYS_perf_event_open, &event, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC)));
}

/// Takes the fields of one record in turn.
class RecordFields {
 public:
  explicit RecordFields(std::string_view bytes) : rest_(bytes) {}

  template <class T = std::uint64_t>
  T next() {
    T value{};
    std::ranges::copy(take(sizeof value), reinterpret_cast<char*>(&value));
    return value;
  }
  std::string_view take(std::size_t bytes) {
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  std::string text() const { return std::string(rest_.substr(0, rest_.find('\0'))); }
  bool is_empty() const { return rest_.empty(); }

  Record origin() { return {next<std::uint32_t>(), next<std::uint32_t>(), next()}; }

 private:
  std::string_view rest_;
};

std::optional<Record> parse_sample(RecordFields fields) {
  Record made = fields.origin();
  if (fields.next() != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  Registers registers{};
  for (const std::size_t place : kRegisterPlaces) registers[place] = fields.next();
  if (fields.is_empty()) {
    made.what = record::OffCpu{registers};
  } else {
    const std::string_view room = fields.take(fields.next());
    made.what = record::Running{registers, std::string(room.substr(0, fields.next()))};
  }
  return made;
}

std::optional<Record> parse_record(const perf_event_header& header, std::string_view body) {
  RecordFields fields(body);
  if (header.type == PERF_RECORD_SAMPLE) return parse_sample(fields);
  constexpr std::size_t kOriginBytes = 16;
  if (body.size() < kOriginBytes) return std::nullopt;
  Record made = RecordFields(body.substr(body.size() - kOriginBytes)).origin();
  if (header.type == PERF_RECORD_MMAP) {
    const auto [ids, start, size, offset] = fields.next<std::array<std::uint64_t, 4>>();
    made.what = record::Mapping{start, start + size, offset, fields.text()};
  } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0) {
    fields.next();
    made.what = record::Exec{fields.text()};
  } else if (header.type == PERF_RECORD_FORK) {
    const auto [child, parent] = fields.next<std::array<std::uint32_t, 2>>();
    if (child == parent) return std::nullopt;
    made.pid = made.thread = child;
    made.what = record::Fork{parent};
  } else if (header.type == PERF_RECORD_EXIT) {
    made.what = record::ThreadEnd{};
  } else if (header.type == PERF_RECORD_SWITCH && (header.misc & PERF_RECORD_MISC_SWITCH_OUT) == 0) {
    made.what = record::OnCpu{};
  } else if (header.type == PERF_RECORD_SWITCH && (header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) != 0) {
    made.what = record::Preempted{};
  } else if (header.type == PERF_RECORD_LOST) {
    fields.next();
    made.what = record::Lost{fields.next()};
  } else {
    return std::nullopt;
  }
  return made;
}

}  // namespace

PerfEvents::PerfEvents() {
#ifndef __x86_64__
  throw Error("stacks are only sampled on x86-64");
#endif
  if (!open_events()) {
    sees_kernel_ = false;
    if (!open_events()) {
      throw Error(
          errno == EACCES || errno == EPERM
              ? "sampling is not permitted; set kernel.perf_event_paranoid to 1, and let a container call "
                "perf_event_open"
              : "this system cannot sample: perf_event_open: " + errno_text());
    }
  }
  while (!map_rings()) {
    if ((ring_bytes_ /= 2) < kLeastRingBytes)
      throw Error(
          "there is no locked memory left for samples; raise `ulimit -l` or kernel.perf_event_mlock_kb");
  }
  for (const Cpu& cpu : cpus_) {
    if (sees_kernel_) ::ioctl(cpu.switches.get(), PERF_EVENT_IOC_SET_OUTPUT, cpu.timer.get());
  }
}

// An event that children inherit can only have a ring if it is for one CPU.
bool PerfEvents::open_events() {
  perf_event_attr timer = software_event(PERF_COUNT_SW_TASK_CLOCK, kSamplePeriodNs);
  timer.sample_type |= PERF_SAMPLE_STACK_USER;
  timer.sample_stack_user = kStackBytes;
  timer.mmap = timer.comm = timer.comm_exec = timer.task = 1;
  timer.exclude_kernel = sees_kernel_ ? 0 : 1;
  timer.context_switch = sees_kernel_ ? 1 : 0;
  cpus_.clear();
  std::vector<Cpu> opened;
  for (int number = 0; number < ::sysconf(_SC_NPROCESSORS_CONF); ++number) {
    Cpu cpu{open_event(timer, number), FileDescriptor()};
    if (cpu.timer.get() < 0 && errno == ENODEV) continue;  // It is offline.
    if (cpu.timer.get() < 0) return false;
    if (sees_kernel_) cpu.switches = open_event(software_event(PERF_COUNT_SW_CONTEXT_SWITCHES, 1), number);
    if (sees_kernel_ && cpu.switches.get() < 0) return false;
    opened.push_back(std::move(cpu));
  }
  cpus_ = std::move(opened);
  return !cpus_.empty();
}

bool PerfEvents::map_rings() {
  const std::size_t size = ::getpagesize() + ring_bytes_;
  for (Cpu& cpu : cpus_) cpu.ring.reset();
  for (Cpu& cpu : cpus_) {
    void* ring = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, cpu.timer.get(), 0);
    if (ring == MAP_FAILED) return false;
    cpu.ring = {ring, [size](void* mapped) { ::munmap(mapped, size); }};
  }
  return true;
}

void PerfEvents::drain(const Cpu& cpu) {
  auto& control = *static_cast<perf_event_mmap_page*>(cpu.ring.get());
  const std::string_view ring(static_cast<const char*>(cpu.ring.get()) + ::getpagesize(), ring_bytes_);
  const auto head = std::atomic_ref(control.data_head).load(std::memory_order_acquire);
  perf_event_header header{};
  for (auto tail = control.data_tail; tail < head; tail += header.size) {
    std::memcpy(&header, &ring[tail % ring.size()], sizeof header);
    std::string_view bytes = ring.substr(tail % ring.size(), header.size);
    if (bytes.size() < header.size) bytes = bytes_.assign(bytes).append(ring, 0, header.size - bytes.size());
    if (auto made = parse_record(header, bytes.substr(sizeof header))) pending_.push_back(*std::move(made));
  }
  std::atomic_ref(control.data_tail).store(head, std::memory_order_release);
}

std::vector<Record> PerfEvents::records_until(std::uint64_t time) {
  for (const Cpu& cpu : cpus_) drain(cpu);
  std::ranges::stable_sort(pending_, {}, &Record::time);
  const auto later = std::ranges::upper_bound(pending_, time, {}, &Record::time);
  std::vector<Record> due(std::make_move_iterator(pending_.begin()), std::make_move_iterator(later));
  pending_.erase(pending_.begin(), later);
  return due;
}

}  // namespace tilesmith::trace
