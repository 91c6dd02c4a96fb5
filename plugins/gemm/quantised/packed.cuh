// The weights as the tensor-core families read them. They compute the transpose of C, so that the weights are
// the operand in registers. packing.hpp has the host's side.
//
// The terms lie in an `Order` in which each `span` of them has one group. For each BLOCK_N columns and each
// step of BLOCK_K terms there is then one *run* of RUN_BYTES:
//   codes    [strip of 16 columns][packet][lane][4 words]
//   scales   [span][column], of DTYPE
//   zeros    [span][column], as bytes or of DTYPE, if there are any
// A lane has the neighbouring columns 2 * (lane / 4) and the next. Its words hold the pairs of terms of its
// fragments in turn: the first of each pair in the word's low half, and the second in its high half.
#pragma once

#include "common/device/async_copy.cuh"
#include "gemm/quantised/stored.cuh"

constexpr int tiles_n = ceil_div(N, BLOCK_N), most_steps = MOST_TERMS / BLOCK_K;
constexpr int word_pairs = 16 / CODE_BITS, strip_packets = BLOCK_K * CODE_BITS / 256;
constexpr int spans = BLOCK_K / SPAN;

using PackedZero = typename Select<HAS_FLOATING_ZEROS, DTYPE, unsigned char>::Type;
constexpr bool has_zeros = HAS_PACKED_ZEROS || HAS_FLOATING_ZEROS;
constexpr int scales_start = BLOCK_N * BLOCK_K * CODE_BITS / 8,
              zeros_start = scales_start + 2 * spans * BLOCK_N;
static_assert(zeros_start + has_zeros * sizeof(PackedZero) * spans * BLOCK_N <= RUN_BYTES &&
                  RUN_BYTES % 16 == 0,
              "the host lays out a run in another way");

/// From a run to that of the next step, and of the next tile.
constexpr i64 step_stride = RUN_BYTES, tile_stride = most_steps * step_stride;

/// The terms group by group, each group padded to whole spans.
struct Order {
  const int* table;  ///< Only with g_idx: the term at each place, and then the number of steps.

  __device__ int steps() const { return HAS_G_IDX ? table[MOST_TERMS] : most_steps; }

  /// -1 for padding.
  __device__ int term_at(int place) const {
    if constexpr (HAS_G_IDX) return table[place];
    constexpr int size = smaller(GROUP_SIZE, K), padded = round_up(size, SPAN);
    const int term = place / padded * size + place % padded;
    return place % padded < size && term < K ? term : -1;
  }
};
