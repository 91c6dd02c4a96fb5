#pragma once

#include <cstddef>
#include <cstdint>

// The buffers that CUPTI fills with its records. It asks for one on a thread of the program's, and gives it
// back on the saving thread. So they are cleared there and used again, which spares the program both the
// clearing and the page faults of new memory.

namespace tilesmith::trace {

/// CUPTI keeps a buffer until all the work in it has ended. So this is about what SIGKILL can lose.
inline constexpr std::size_t kRecordBufferBytes = 1 << 20;

/// All zeros, or null if there is no memory.
std::uint8_t* take_record_buffer();

void return_record_buffer(std::uint8_t* buffer);

}  // namespace tilesmith::trace
