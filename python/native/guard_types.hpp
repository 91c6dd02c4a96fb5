// What weight_guard.cu shares with its host.
#pragma once

namespace guard {

/// Bytes of a weight, and their checksum when the weight was packed.
struct Piece {
  unsigned long long address;
  unsigned bytes, checksum;
};

/// The buffers to spoil if a piece has changed.
struct Outputs {
  static constexpr int most = 32;

  unsigned long long addresses[most], bytes[most];
  int count;
};

constexpr int pieces_in_block = 8;

}  // namespace guard
