#include "tracer/reports/host_stacks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace tilesmith::trace {
namespace {

/// Only a damaged file has deeper stacks.
constexpr int kDeepestStack = 4096;

const File* traced_file(const Trace& trace, const File& launcher, std::uint32_t pid) {
  const File* found = nullptr;  // After an exec there are two, and the stacks go to the later.
  for (const File& process : trace.processes) {
    if (process.amount(fact::kPid) == pid && process.note(fact::kHost) == launcher.note(fact::kHost))
      found = &process;
  }
  return found;
}

void drop_idle_threads(SampledProcess& process) {
  std::set<std::uint32_t> kept{process.pid};
  if (process.traced != nullptr) {
    for (const Event& event : process.traced->events) {
      if (event.kind == Kind::call) kept.insert(event.lane);
    }
  }
  for (auto& [thread, spans] : process.threads) {
    if (!kept.contains(thread.first))
      std::erase_if(spans, [](const StackSpan& span) { return span.is_waiting; });
  }
  std::erase_if(process.threads, [](const auto& thread) { return thread.second.empty(); });
}

}  // namespace

HostStacks::HostStacks(const Trace& trace) {
  for (const File& launcher : trace.launchers) add_launcher(trace, launcher);
}

void HostStacks::add_launcher(const Trace& trace, const File& launcher) {
  std::vector<const StackFrame*> numbered{nullptr};
  std::map<std::uint32_t, SampledProcess> by_pid;
  for (const Event& event : launcher.events) {
    const StackFrame* frame = event.amount < numbered.size() ? numbered[event.amount] : nullptr;
    if (event.kind == Kind::program) by_pid[event.device].label = launcher.texts[event.name];
    if (event.kind == Kind::frame) {
      if (frame != nullptr && frame->depth == kDeepestStack) frame = nullptr;
      frames_.push_back(
          std::make_unique<StackFrame>(StackFrame{launcher.texts[event.name], launcher.texts[event.note],
                                                  frame, frame != nullptr ? frame->depth + 1 : 0}));
      numbered.push_back(frames_.back().get());
    }
    if (event.kind < Kind::native_stack || event.kind > Kind::python_stack || frame == nullptr ||
        event.start == 0)
      continue;
    const Language language = event.kind == Kind::python_stack ? Language::python : Language::native;
    std::vector<StackSpan>& spans = by_pid[event.device].threads[{event.lane, language}];
    if (spans.empty() || spans.back().end <= event.start)
      spans.push_back({event.start, event.end, frame, event.kind == Kind::waiting_stack});
  }
  for (auto& [pid, process] : by_pid) {
    process.pid = pid;
    process.traced = traced_file(trace, launcher, pid);
    process.label = process.traced != nullptr
                        ? process_label(*process.traced)
                        : fmt::format("{} (pid {} on {})", process.label, pid, launcher.note(fact::kHost));
    drop_idle_threads(process);
    if (!process.threads.empty()) processes_.push_back(std::move(process));
  }
}

const SampledProcess* HostStacks::of(const File& process) const {
  const auto found = std::ranges::find(processes_, &process, &SampledProcess::traced);
  return found != processes_.end() ? &*found : nullptr;
}

std::vector<const StackFrame*> path_to(const StackFrame* innermost) {
  std::vector<const StackFrame*> path(innermost->depth + 1);
  for (const StackFrame* frame = innermost; frame != nullptr; frame = frame->caller)
    path[frame->depth] = frame;
  return path;
}

}  // namespace tilesmith::trace
