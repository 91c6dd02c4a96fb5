#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "tracer/trace.hpp"

namespace tilesmith::trace {

struct StackFrame {
  std::string_view function;
  std::string_view place;  ///< "FILE:LINE", or else the file of its program or library.
  const StackFrame* caller = nullptr;
  int depth = 0;
};

/// A time in which a thread had one stack.
struct StackSpan {
  std::uint64_t start, end;
  const StackFrame* innermost;
  bool is_waiting;
};

enum class Language { native, python };

inline const char* language_name(Language language) {
  return language == Language::python ? "python" : "native";
}

struct SampledProcess {
  std::string label;
  std::uint32_t pid = 0;
  const File* traced = nullptr;  ///< If it used CUDA or NVTX.
  /// By thread, and in order. Native waits are left out of the threads that only wait for work: those that
  /// are not the main one, and never call CUDA.
  std::map<std::pair<std::uint32_t, Language>, std::vector<StackSpan>> threads;
};

/// What `trace --sample` saw. It points into the trace.
class HostStacks {
 public:
  explicit HostStacks(const Trace& trace);
  HostStacks(const HostStacks&) = delete;
  HostStacks& operator=(const HostStacks&) = delete;

  const std::vector<SampledProcess>& processes() const { return processes_; }

  /// Null if it has no samples.
  const SampledProcess* of(const File& process) const;

 private:
  void add_launcher(const Trace& trace, const File& launcher);

  std::vector<std::unique_ptr<StackFrame>> frames_;
  std::vector<SampledProcess> processes_;
};

/// The outermost first.
std::vector<const StackFrame*> path_to(const StackFrame* innermost);

}  // namespace tilesmith::trace
