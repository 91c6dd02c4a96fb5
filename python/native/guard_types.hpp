// What weight_guard.cu shares with its host.
#pragma once

namespace guard {

constexpr unsigned slices_in_piece = 32, most_piece_bytes = 1024 * slices_in_piece, pieces_in_block = 8;

/// Bytes of a weight, and the checksums of their slices when the weight was packed.
struct Piece {
  unsigned long long address;
  unsigned bytes;
  unsigned turn;  ///< The slice that is checked next.
  unsigned checksums[slices_in_piece];
};

enum class Task { store, check_all, check_a_slice };

/// The buffers to spoil if a piece has changed.
struct Outputs {
  static constexpr int most = 32;

  unsigned long long addresses[most], bytes[most];
  int count;
};

}  // namespace guard
