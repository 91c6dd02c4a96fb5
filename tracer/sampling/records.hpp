#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>

// What the kernel tells of the sampled processes.

namespace tilesmith::trace {

/// Between two samples of a thread.
inline constexpr std::uint64_t kSamplePeriodNs = 2'000'000;

/// How much of a stack is copied. Callers beyond that are missing.
inline constexpr std::size_t kStackBytes = 48 << 10;

/// x86-64's, by their numbers in DWARF.
using Registers = std::array<std::uint64_t, 17>;
inline constexpr std::size_t kStackPointer = 7, kProgramCounter = 16;

namespace record {

/// Code, from `offset` on in its file.
struct Mapping {
  std::uint64_t start, end, offset;
  std::string file;
};
struct Exec {
  std::string program;
};
/// Of a process, not of a thread.
struct Fork {
  std::uint32_t parent;
};
struct ThreadEnd {};
/// The thread has used the CPU for one more period.
struct Running {
  Registers registers;
  std::string stack;  ///< From the stack pointer up.
};
struct OffCpu {
  Registers registers;
};
/// It follows an OffCpu if the thread could have run on.
struct Preempted {};
struct OnCpu {};
struct Lost {
  std::uint64_t records;
};

}  // namespace record

struct Record {
  std::uint32_t pid = 0, thread = 0;
  std::uint64_t time = 0;
  std::variant<record::Mapping, record::Exec, record::Fork, record::ThreadEnd, record::Running,
               record::OffCpu, record::Preempted, record::OnCpu, record::Lost>
      what;
};

}  // namespace tilesmith::trace
