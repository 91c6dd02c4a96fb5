#include "tracer/sampling/sampler.hpp"

#include <fmt/format.h>

#include "core/base/plural.hpp"
#include "tracer/sampling/process_memory.hpp"

namespace tilesmith::trace {
namespace {

/// Each holds up to kStackBytes.
constexpr std::size_t kMostWaitingTasks = 8192;

}  // namespace

Sampler::Sampler() : collecting_([this] { keep_collecting(); }), unwinding_([this] { keep_unwinding(); }) {}

Sampler::~Sampler() {
  stop();
}

void Sampler::keep_collecting() {
  std::uint64_t before = now();
  for (bool is_last = false; !is_last;) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(kSamplePeriodNs));
    is_last = is_stopping_;
    const std::uint64_t time = now();
    for (Record& record : events_.records_until(time)) collect(std::move(record));
    for (auto& [thread, wait] : waits_) {
      if (wait.stack) continue;
      const Registers& registers = std::get<record::OffCpu>(wait.left.what).registers;
      wait.stack = read_memory(thread, registers[kStackPointer], kStackBytes);
      wait.read_by = now();
    }
    // If this thread was held up, the stack of now says little about that time.
    python_.sample(std::max(before, time - 4 * kSamplePeriodNs), time);
    before = time;
    has_tasks_.notify_one();
  }
  while (!waits_.empty()) end_wait(waits_.begin()->first, now());
}

void Sampler::collect(Record news) {
  if (const auto* lost = std::get_if<record::Lost>(&news.what)) {
    lost_ += lost->records;
    return;
  }
  if (std::holds_alternative<record::Preempted>(news.what)) {
    if (waits_.contains(news.thread)) waits_.at(news.thread).kind = Kind::native_stack;
    return;
  }
  // Any sign of life ends a wait.
  end_wait(news.thread, news.time);
  if (std::holds_alternative<record::OnCpu>(news.what)) return;
  if (std::holds_alternative<record::OffCpu>(news.what)) {
    waits_[news.thread] = {news};
    return;
  }
  std::optional<Event> span;
  if (std::holds_alternative<record::Running>(news.what)) {
    span = {.kind = Kind::native_stack,
            .device = news.pid,
            .lane = news.thread,
            .start = news.time - kSamplePeriodNs,
            .end = news.time};
  }
  if (const auto* exec = std::get_if<record::Exec>(&news.what)) programs_[news.pid] = exec->program;
  if (const auto* fork = std::get_if<record::Fork>(&news.what)) programs_[news.pid] = programs_[fork->parent];
  python_.follow(news);
  hand_over({std::move(news), span});
}

void Sampler::end_wait(std::uint32_t thread, std::uint64_t time) {
  auto node = waits_.extract(thread);
  if (!node) return;
  auto& [left, stack, read_by, kind] = node.mapped();
  if (!stack || read_by > time) return;  // The thread was running again while its stack was read.
  const Event span{.kind = kind, .device = left.pid, .lane = thread, .start = left.time, .end = time};
  left.what = record::Running{std::get<record::OffCpu>(left.what).registers, *std::move(stack)};
  hand_over({std::move(left), span});
}

void Sampler::hand_over(Task task) {
  const std::lock_guard lock(mutex_);
  if (task.span && tasks_.size() >= kMostWaitingTasks) {
    ++lost_;
  } else {
    tasks_.push_back(std::move(task));
  }
}

void Sampler::keep_unwinding() {
  for (;;) {
    std::unique_lock lock(mutex_);
    has_tasks_.wait(lock, [this] { return !tasks_.empty() || has_all_tasks_; });
    if (tasks_.empty()) return;
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    if (task.span) {
      unwinder_.unwind(*task.span, std::get<record::Running>(task.record.what));
    } else {
      unwinder_.follow(task.record);
    }
  }
}

void Sampler::stop() {
  if (is_stopping_.exchange(true)) return;
  collecting_.join();
  {
    const std::lock_guard lock(mutex_);
    has_all_tasks_ = true;
  }
  has_tasks_.notify_one();
  unwinding_.join();
}

void Sampler::write(Writer& writer) {
  stop();
  for (const auto& [pid, name] : programs_)
    writer.add({.kind = Kind::program, .name = writer.text(name), .device = pid});
  std::uint64_t frames = 0;
  unwinder_.log().write(writer, frames);
  python_.log().write(writer, frames);
  for (const std::string& obstacle : python_.obstacles()) writer.add_fact(fact::kWarning, obstacle);
  if (!events_.sees_waits()) {
    writer.add_fact(
        fact::kWarning,
        "native stacks were sampled only outside the kernel; to see system calls and waits too, set "
        "kernel.perf_event_paranoid to 1");
  }
  if (lost_ > 0)
    writer.add_fact(fact::kWarning, fmt::format("{} came too fast to be kept", counted(lost_, "sample")));
}

}  // namespace tilesmith::trace
