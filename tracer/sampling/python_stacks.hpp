#pragma once

#include <list>
#include <map>
#include <set>

#include "tracer/sampling/python_layout.hpp"
#include "tracer/sampling/records.hpp"
#include "tracer/sampling/stack_log.hpp"

namespace tilesmith::trace {

/// Reads the stacks of Python's threads from outside their processes, which run on meanwhile. So it takes no
/// lock of theirs, and drops a stack that changes too much while it is read.
class PythonStacks {
 public:
  /// Keeps up with which processes are Pythons.
  void follow(const Record& record);

  /// Adds each thread's present stack to the log, for this time.
  void sample(std::uint64_t start, std::uint64_t end);

  const StackLog& log() const { return log_; }

  /// Why some process has no stacks.
  const std::set<std::string>& obstacles() const { return obstacles_; }

 private:
  struct Function {
    std::string name, file, line_table;
    int first_line;
  };
  struct Interpreter {
    std::uint32_t pid;
    std::uint64_t runtime, version;  ///< The addresses of these variables.
    std::optional<PythonLayout> layout;
    /// By the members of their code objects, whose own addresses are soon used again.
    std::map<std::array<std::uint64_t, 4>, const Function*> functions;
  };

  void look_at(std::uint32_t pid, const record::Mapping& mapping);
  /// False if it never will have one.
  bool find_layout(Interpreter& python);
  void sample_threads(Interpreter& python, Event span);
  std::vector<StackLog::Place> stack_from(Interpreter& python, std::uint64_t frame);
  const Function* function_at(Interpreter& python, std::uint64_t code);

  std::map<std::uint32_t, Interpreter> interpreters_;                         ///< By pid.
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>> variables_;  ///< By file.
  std::list<Function> functions_;
  std::set<std::string> obstacles_;
  StackLog log_;
};

/// The line of instruction number `instruction`, by a code object's `co_linetable`.
std::int64_t python_line(std::string_view line_table, int first_line, std::int64_t instruction);

}  // namespace tilesmith::trace
