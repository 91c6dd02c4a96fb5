#pragma once

#include <cstdint>
#include <optional>

namespace tilesmith::trace {

/// Where a CPython keeps what its stacks are made of: the offsets of these members in its structs.
struct PythonLayout {
  std::uint64_t first_interpreter, first_thread;
  std::uint64_t next_thread, thread_id, current_frame;
  std::uint64_t caller, code, instruction, owner;
  std::uint64_t file, name, line_table, first_line, instructions;

  /// Before 3.13, `current_frame` leads to one more struct, which has the frame here.
  std::optional<std::uint64_t> frame_in_c_frame;
  /// The sizes of the headers of a string of ASCII, and of any other.
  std::uint64_t ascii_header = 40, string_header = 56;
};

/// `runtime` is the address of `_PyRuntime` in the process. Nothing for a Python that is not supported.
std::optional<PythonLayout> python_layout(int minor_version, std::uint32_t pid, std::uint64_t runtime);

}  // namespace tilesmith::trace
