#include "tracer/sampling/python_layout.hpp"

#include <cstring>

#include "tracer/sampling/process_memory.hpp"

// The numbers are `offsetof` in each version's headers, on 64 bits.

namespace tilesmith::trace {
namespace {

/// From 3.13 on, `_PyRuntime` begins with a table of the offsets. `places` are those in that table.
std::optional<PythonLayout> published_layout(PythonLayout places, std::uint32_t pid, std::uint64_t runtime) {
  constexpr std::size_t kTableBytes = 512, kFreeThreaded = 16;
  const std::string table = read_memory(pid, runtime, kTableBytes);
  if (table.size() < kTableBytes || !table.starts_with("xdebugpy") || table[kFreeThreaded] != 0)
    return std::nullopt;
  for (std::uint64_t* member :
       {&places.first_interpreter, &places.first_thread, &places.next_thread, &places.thread_id,
        &places.current_frame, &places.caller, &places.code, &places.instruction, &places.owner, &places.file,
        &places.name, &places.line_table, &places.first_line, &places.instructions})
    std::memcpy(member, &table[*member], sizeof *member);
  return places;
}

}  // namespace

std::optional<PythonLayout> python_layout(int minor_version, std::uint32_t pid, std::uint64_t runtime) {
  switch (minor_version) {
    case 11:
      return PythonLayout{40, 16, 8, 160, 56, 48, 32, 56, 69, 112, 128, 136, 72, 184, 8, 48, 72};
    case 12:
      return PythonLayout{40, 72, 8, 144, 56, 8, 0, 56, 70, 112, 128, 136, 68, 192, 0};
    case 13:
      return published_layout({40, 72, 168, 200, 184, 232, 240, 248, 264, 280, 296, 304, 312, 344}, pid,
                              runtime);
    case 14:
      return published_layout({40, 72, 192, 224, 208, 256, 264, 272, 288, 320, 336, 344, 352, 384}, pid,
                              runtime);
    default:
      return std::nullopt;
  }
}

}  // namespace tilesmith::trace
