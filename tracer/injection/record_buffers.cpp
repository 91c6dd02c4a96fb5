#include "tracer/injection/record_buffers.hpp"

#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

namespace tilesmith::trace {
namespace {

std::array<std::atomic<std::uint8_t*>, 8> spare_buffers;

}  // namespace

std::uint8_t* take_record_buffer() {
  for (auto& spare : spare_buffers) {
    if (std::uint8_t* buffer = spare.exchange(nullptr)) return buffer;
  }
  return static_cast<std::uint8_t*>(std::calloc(kRecordBufferBytes, 1));
}

void return_record_buffer(std::uint8_t* buffer) {
  if (buffer == nullptr) return;
  std::memset(buffer, 0, kRecordBufferBytes);
  for (auto& spare : spare_buffers) {
    if (std::uint8_t* none = nullptr; spare.compare_exchange_strong(none, buffer)) return;
  }
  std::free(buffer);
}

}  // namespace tilesmith::trace
