#pragma once

#include "core/measure/inspector.hpp"

namespace tilesmith {

/// The copies of one buffer, one for each set. Set 0 is the one that is verified, and lies between bands of
/// NaN: a stray read from them spoils the output, and a stray write changes them.
class GuardedBuffer {
 public:
  GuardedBuffer(const Inspector& inspector, Buffer buffer, std::size_t sets);

  const Buffer& buffer() const { return buffer_; }
  CUdeviceptr address(std::size_t set) const;

  /// Throws a CandidateFault if a band has changed.
  void check_guards() const;

 private:
  const Inspector* inspector_;
  Buffer buffer_;
  std::size_t sets_;
  std::int64_t stride_;
  std::uint16_t pattern_;
  DeviceMemory memory_;
};

}  // namespace tilesmith
