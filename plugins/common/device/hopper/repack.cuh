// Copies an operand that TMA or wgmma cannot read as it is: to [row, k], in whole lines of 128 bytes that end
// in zeros. It can also split an f32 into tf32 pairs, with a line of low values after each line of high ones.
#pragma once

#include "common/device/numeric.cuh"
#include "common/device/tf32_pair.cuh"

namespace hopper {

/// A block copies one tile of `Matrices` matrices whose rows have `Terms` terms.
template <class Element, int Terms, int Matrices>
struct Repack {
  static constexpr int threads = 256, tile_rows = 64;
  static constexpr int packet_terms = 16 / sizeof(Element), line_terms = 8 * packet_terms;
  static constexpr int lines = ceil_div(Terms, line_terms);

  __device__ __forceinline__ static i64 count_tiles(i64 rows) {
    return Matrices * ceil_div(rows, tile_rows) * lines;
  }

  /// A tile is one line of 64 rows, and a thread gathers two of its 16-byte packets. Neighbouring lanes go
  /// along the source's rows, so that both sides move whole sectors.
  template <bool KMajor, bool Splits = false>
  __device__ __forceinline__ static void copy_tile(unsigned tile, i64 rows, const Element* from,
                                                   Element* to) {
    constexpr int vector = KMajor ? widest_packet<Element>(Terms) : 1,
                  abreast = KMajor ? 1 : 2 * packet_terms;
    const unsigned tiles_down = ceil_div(rows, tile_rows);
    const i64 matrix = Matrices > 1 ? tile / lines / tiles_down : 0;
    const i64 first_row = (tile / lines - matrix * tiles_down) * tile_rows +
                          threadIdx.x / (8 * abreast) * abreast + threadIdx.x % abreast;
    const int term = (tile % lines * 8 + threadIdx.x / abreast % 8) * packet_terms;
    from += matrix * rows * Terms;

    Packet<Packet<Element, vector>, packet_terms / vector> packets[2] = {};
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const i64 row = first_row + half * tile_rows / 2;
#pragma unroll
      for (int i = 0; i < packet_terms; i += vector) {
        if (row < rows && term + i < Terms)
          packets[half].at[i / vector] =
              load_packet<vector>(from + (KMajor ? row * Terms + term + i : (term + i) * rows + row));
      }
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const i64 row = first_row + half * tile_rows / 2;
      if (row >= rows) continue;
      const i64 first = (matrix * rows + row) * lines * line_terms + term;
      const auto packet = same_bits<Packet<Element, packet_terms>>(packets[half]);
      if constexpr (Splits) {
        Element* const high = to + 2 * first - term % line_terms;
        const auto pairs = tf32_pair::split(packet);
        store_global_packet(high, pairs.high);
        store_global_packet(high + line_terms, pairs.low);
      } else {
        store_global_packet(to + first, packet);
      }
    }
  }
};

}  // namespace hopper
