#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "tracer/sampling/perf_events.hpp"
#include "tracer/sampling/python_stacks.hpp"
#include "tracer/sampling/unwinder.hpp"

namespace tilesmith::trace {

/// Samples the stacks of the programs that this thread starts from now on. All the work is done in this
/// process: one thread collects the samples on time, and another unwinds them.
class Sampler {
 public:
  /// Throws an Error that says why this is not possible.
  Sampler();
  ~Sampler();

  /// Once the programs have ended.
  void write(Writer& writer);

 private:
  /// A stack to unwind if it has a `span`, and otherwise news of a process's code.
  struct Task {
    Record record;
    std::optional<Event> span;
  };
  /// Of a thread that is off the CPU. Its stack is read once, and only if the wait lasts.
  struct Wait {
    Record left;
    std::optional<std::string> stack;
    std::uint64_t read_by = 0;
    Kind kind = Kind::waiting_stack;
  };

  void keep_collecting();
  void collect(Record record);
  void end_wait(std::uint32_t thread, std::uint64_t time);
  void hand_over(Task task);
  void keep_unwinding();
  void stop();

  PerfEvents events_;
  PythonStacks python_;
  Unwinder unwinder_;
  std::map<std::uint32_t, Wait> waits_;            ///< By thread.
  std::map<std::uint32_t, std::string> programs_;  ///< By pid.
  std::uint64_t lost_ = 0;

  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::deque<Task> tasks_;
  bool has_all_tasks_ = false;
  std::atomic<bool> is_stopping_ = false;
  std::thread collecting_, unwinding_;
};

}  // namespace tilesmith::trace
