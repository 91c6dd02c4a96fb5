#pragma once

#include <map>
#include <memory>
#include <set>

#include "tracer/sampling/records.hpp"
#include "tracer/sampling/stack_log.hpp"

namespace tilesmith::trace {

/// Turns copies of stacks into call paths, with libdw and the call frame information that the programs'
/// files have. So they need no frame pointers.
class Unwinder {
 public:
  Unwinder();
  ~Unwinder();

  /// Keeps up with what code each process has.
  void follow(const Record& record);

  /// Adds `span` to the log, with the call path of this stack.
  void unwind(const Event& span, const record::Running& thread);

  const StackLog& log() const { return log_; }

 private:
  class AddressSpace;

  std::map<std::uint32_t, std::unique_ptr<AddressSpace>> spaces_;  ///< By pid.
  std::set<std::string> files_;
  StackLog log_;
};

}  // namespace tilesmith::trace
