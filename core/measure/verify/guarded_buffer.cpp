#include "core/measure/verify/guarded_buffer.hpp"

#include <fmt/format.h>

#include "core/kernel/status.hpp"
#include "core/runtime/textures.hpp"

namespace tilesmith {
namespace {

/// Each pattern holds a NaN in every floating type.
std::uint16_t pattern_after(std::uint16_t pattern) {
  return pattern < 0xFFFE ? pattern + 1 : 0xFFF1;
}

/// Neighbours differ, or copying one band into another would go unseen.
std::uint16_t next_guard_pattern() {
  static std::uint16_t latest = 0xFFFE;
  return latest = pattern_after(latest);
}

}  // namespace

// The layout is: band, set 0, band, the other sets, band.
GuardedBuffer::GuardedBuffer(const Inspector& inspector, Buffer buffer, std::size_t sets)
    : inspector_(&inspector),
      buffer_(std::move(buffer)),
      sets_(sets),
      stride_(round_up(buffer_.bytes(), tilesmith_export::kTextureAlignment)),
      pattern_(next_guard_pattern()) {
  if (sets == 1 && inspector.guard_bytes() == 0) stride_ = buffer_.bytes();
  const std::int64_t bytes =
      stride_ * static_cast<std::int64_t>(sets) + inspector_->guard_bytes() * (sets > 1 ? 3 : 2);
  memory_ = allocate(bytes);
  TILESMITH_CU(MemsetD16Async, memory_.get(), pattern_, bytes / 2, inspector.context().stream());
}

CUdeviceptr GuardedBuffer::address(std::size_t set) const {
  set %= sets_;
  return memory_.get() + inspector_->guard_bytes() * (set == 0 ? 1 : 2) + (set == 0 ? shift_ : stride_ * set);
}

void GuardedBuffer::shift(std::int64_t bytes) {
  shift_ = bytes;
  TILESMITH_CU(MemsetD16Async, memory_.get(), pattern_, stride_ / 2 + inspector_->guard_bytes(),
               inspector_->context().stream());
}

void GuardedBuffer::change_guards() {
  pattern_ = pattern_after(pattern_);
  shift(shift_);
}

void GuardedBuffer::check_guards() const {
  const std::int64_t before = inspector_->guard_bytes() + shift_;
  const std::int64_t after = stride_ - buffer_.bytes() + inspector_->guard_bytes() - shift_;
  if (const auto found = inspector_->compare_pattern(address(0) + buffer_.bytes(), after, pattern_)) {
    throw CandidateFault(Status::wrong, fmt::format("wrote out of bounds, {} bytes past the end of '{}'",
                                                    found->first, buffer_.name));
  }
  if (const auto found = inspector_->compare_pattern(memory_.get(), before, pattern_)) {
    throw CandidateFault(Status::wrong, fmt::format("wrote out of bounds, {} bytes before the start of '{}'",
                                                    before - found->first, buffer_.name));
  }
}

}  // namespace tilesmith
