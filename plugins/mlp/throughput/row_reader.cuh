// A warp's own pipeline from x to wgmma's A registers, for rows of any length.
//
// A stage holds a piece of each of the warp's rows, as the aligned packets of 16 bytes that cover it. So a
// row keeps the skew that it has in x.
#pragma once

#include "mlp/throughput/layout.cuh"

/// A warp's 16 rows in each slab, over `Steps` steps.
template <int Steps>
using Fragments = unsigned[SLABS][Steps][4];

template <int Steps>
__device__ __forceinline__ unsigned& word(Fragments<Steps>& a, int i) {
  return a[i / 4 / Steps][i / 4 % Steps][i % 4];
}

/// Keeps the compiler from putting off the making of a word.
__device__ __forceinline__ void settle(unsigned& word) {
  asm volatile("" : "+r"(word));
}

/// Keeps those of a lane's two values that are among the first `count` of a fragment's eight columns.
__device__ __forceinline__ unsigned mask_of_first(int count) {
  const int column = threadIdx.x % 4 * 2;
  return column + 1 < count ? ~0U : column < count ? 0xFFFF : 0;
}

class RowReader {
  static constexpr int row_terms = width(0), passes = passes_of(0);
  static constexpr bool is_skewed = row_terms % 8 != 0;

 public:
  static constexpr int piece_terms = smaller(steps_of(0) * step_terms, 2 * panel_terms);
  static constexpr int pieces = ceil_div(row_terms, piece_terms);
  /// An odd number of packets, which keeps eight rows in different banks.
  static constexpr int pitch = piece_terms + 8;
  static constexpr int stage_terms = SLABS * 16 * pitch, bytes = READER_STAGES * stage_terms * sizeof(DTYPE);

  /// The warp's rows begin at `first_row`, and again every `stride` rows. Each pass reads them anew.
  __device__ RowReader(char* stages, const DTYPE* x, int batch, int first_row, int stride)
      : stages_(reinterpret_cast<DTYPE*>(stages)), x_(x), batch_(batch), row_(first_row), stride_(stride) {
#pragma unroll 1
    for (int i = 0; i < READER_STAGES; ++i) request();
  }

  /// The last requests are for rows beyond the batch, but still write to the stages.
  __device__ ~RowReader() {
    wait_for_copies<0>();
  }

  /// Takes the next piece, of which `Terms` belong to the rows, and reuses its stage.
  template <int Terms>
  __device__ __forceinline__ void read(Fragments<ceil_div(Terms, step_terms)>& a) {
    constexpr int steps = ceil_div(Terms, step_terms);
    wait_for_copies<larger(READER_STAGES - 1, 0)>();
    __syncwarp();
#pragma unroll
    for (int i = 0; i < SLABS * steps; ++i) {
      const int slab = i / steps, term = i % steps * step_terms;
      load_fragment(a[slab][i % steps], stage() + slab * 16 * pitch + term, Terms - term);
    }
    __syncwarp();
    request();
#pragma unroll
    for (int i = 0; i < SLABS * steps * 4; ++i) settle(word(a, i));
  }

 private:
  __device__ DTYPE* stage() const {
    return stages_ + stage_ * stage_terms;
  }

  __device__ __forceinline__ void request() {
    // A packet may reach over the next 7 rows.
    if (is_skewed && row_ + 64 * SLABS >= batch_) {
      copy_piece</*StopsAtRowEnd=*/true>();
    } else {
      copy_piece</*StopsAtRowEnd=*/false>();
    }
    commit_copies();
    if (READER_STAGES > 1) stage_ = stage_ + 1 == READER_STAGES ? 0 : stage_ + 1;
    if (pieces > 1 && ++piece_ < pieces) return;
    piece_ = 0;
    if (passes > 1 && ++pass_ < passes) return;
    pass_ = 0;
    row_ += stride_;
  }

  template <bool StopsAtRowEnd>
  __device__ __forceinline__ void copy_piece() const {
    constexpr int terms = smaller(row_terms, piece_terms) + 8 - widest_packet<DTYPE>(row_terms);
    // The lanes that share a row. A lane's skewed rows must be 8 apart, since those have the same skew.
    constexpr int across = terms <= 16 ? 2 : terms < 64 || is_skewed ? 4 : 8;
    const int first_row = lane_ / across, first_term = lane_ % across * 8;
    const int start = piece_ * piece_terms + first_term - first_row * row_terms % 8;
    const DTYPE* const from = x_ + i64{row_ + first_row} * row_terms + start;
    DTYPE* const to = stage() + first_row * pitch + first_term;
#pragma unroll
    for (int i = 0; i < SLABS * 16; i += 32 / across) {
      const int row = i / 16 * 64 + i % 16;
      const bool has_row = (is_skewed && !StopsAtRowEnd) || row_ + first_row + row < batch_;
#pragma unroll
      for (int term = 0; term < terms; term += 8 * across) {
        if (term + 8 * (across - 1) >= terms && first_term + term >= terms) continue;
        const int terms_left = has_row ? row_terms - start - term : 0;
        if constexpr (StopsAtRowEnd) {
          copy_some(to + i * pitch + term, from + row * row_terms + term, smaller(larger(terms_left, 0), 8));
        } else {
          copy_async<16>(to + i * pitch + term, from + row * row_terms + term, terms_left > 0);
        }
      }
    }
  }

  /// The first `terms` of a packet, then zeros. x may end after them, and memcheck counts a cp.async in full.
  static __device__ __forceinline__ void copy_some(DTYPE* to, const DTYPE* from, int terms) {
    if (terms == 0 || terms == 8) {
      copy_async<16>(to, from, terms > 0);
    } else {
#pragma unroll 1
      for (int i = 0; i < 8; ++i) to[i] = i < terms ? from[i] : DTYPE{};
    }
  }

  /// What lies beyond `terms` is cleared. Its weights are zero, but it may be another row's NaN.
  __device__ __forceinline__ void load_fragment(unsigned (&a)[4], const DTYPE* corner, int terms) const {
    if constexpr (!is_skewed) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                   : "r"(shared_address(corner + lane_ % 16 * pitch + lane_ / 16 * 8))
                   : "memory");
    }
    const int column = lane_ % 4 * 2;
    const DTYPE* const first = corner + lane_ / 4 * pitch + lane_ / 4 * row_terms % 8 + column;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int left = terms - i / 2 * 8;
      const DTYPE* const pair = first + i % 2 * 8 * pitch + i / 2 * 8;
      if (left <= 0) {
        a[i] = 0;
      } else if (is_skewed) {
        a[i] = same_bits<unsigned>(row_terms % 2 == 0 ? load_packet<2>(pair)
                                                      : Packet<DTYPE, 2>{pair[0], pair[1]});
        if (left < 8) a[i] &= mask_of_first(left);
      }
    }
  }

  DTYPE* stages_;
  const DTYPE* x_;
  int batch_, row_, stride_;
  int piece_ = 0, pass_ = 0, stage_ = 0, lane_ = threadIdx.x % 32;
};
