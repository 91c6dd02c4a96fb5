// Copies the operands that TMA or wgmma cannot read as they are to workspaces, as [row, k] in whole lines of
// 128 bytes that end in zeros. It runs on every call.
#pragma once

#include "common/device/numeric.cuh"
#include "common/device/overlap.cuh"

namespace repack {

constexpr int threads = 256, tile_rows = 64;
constexpr int packet_terms = 16 / sizeof(DTYPE), lines = ceil_div(K, 8 * packet_terms);

__device__ __forceinline__ i64 count_tiles(i64 rows) {
  return BATCH_COUNT * ceil_div(rows, tile_rows) * lines;
}

/// A tile is one line of 64 rows, and a thread gathers two of its 16-byte packets. Neighbouring lanes go
/// along the source's rows, so that both sides move whole sectors.
template <bool KMajor>
__device__ __forceinline__ void copy_tile(unsigned tile, i64 rows, const DTYPE* from, DTYPE* to) {
  constexpr int vector = KMajor ? widest_packet<DTYPE>(K) : 1, abreast = KMajor ? 1 : 2 * packet_terms;
  const unsigned tiles_down = ceil_div(rows, tile_rows);
  const i64 matrix = BATCH_COUNT > 1 ? tile / lines / tiles_down : 0;
  const i64 first_row = (tile / lines - matrix * tiles_down) * tile_rows +
                        threadIdx.x / (8 * abreast) * abreast + threadIdx.x % abreast;
  const int term = (tile % lines * 8 + threadIdx.x / abreast % 8) * packet_terms;
  from += matrix * rows * K;

  Packet<Packet<DTYPE, vector>, packet_terms / vector> packets[2] = {};
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const i64 row = first_row + half * tile_rows / 2;
#pragma unroll
    for (int i = 0; i < packet_terms; i += vector) {
      if (row < rows && term + i < K)
        packets[half].at[i / vector] =
            load_packet<vector>(from + (KMajor ? row * K + term + i : (term + i) * rows + row));
    }
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const i64 row = first_row + half * tile_rows / 2;
    if (row < rows)
      store_global_packet(to + (matrix * rows + row) * lines * 8 * packet_terms + term,
                          same_bits<Packet<DTYPE, packet_terms>>(packets[half]));
  }
}

}  // namespace repack

__global__ void __launch_bounds__(repack::threads)
    repack_operands(i64 m, const DTYPE* a, const DTYPE* b, DTYPE* a_copy, DTYPE* b_copy) {
  const unsigned tiles_of_a = REPACKS_A ? repack::count_tiles(m) : 0;
  wait_for_previous_kernel();
  if (REPACKS_A && blockIdx.x < tiles_of_a) {
    repack::copy_tile<!TRANSPOSE_A>(blockIdx.x, m, a, a_copy);
  } else if (REPACKS_B) {
    repack::copy_tile<TRANSPOSE_B>(blockIdx.x - tiles_of_a, N, b, b_copy);
  }
}
