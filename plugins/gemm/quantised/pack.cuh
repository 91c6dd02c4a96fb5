// The launches that bring both operands into the order of packed.cuh: the weights once, and A in each call if
// it does not lie in that order already.
#pragma once

#include "common/device/overlap.cuh"
#include "gemm/quantised/packed.cuh"

#if HAS_G_IDX
/// A warp calls `visit(term, rank)` for each term of its group. Gives their number.
template <class Visitor>
__device__ int for_each_member(const int* g_idx, int group, Visitor visit) {
  const int lane = threadIdx.x % 32;
  int members = 0;
  for (int term = lane; term - lane < K; term += 32) {
    const bool is_member = term < K && Stored{.g_idx = g_idx}.group_of(term) == group;
    const unsigned found = __ballot_sync(~0U, is_member);
    if (is_member) visit(term, members + __popc(found & ((1U << lane) - 1)));
    members += __popc(found);
  }
  return members;
}

/// A block is a warp, and takes one group. The groups may differ in size.
__global__ void __launch_bounds__(32) measure_groups(const int* g_idx, int* padded_sizes, int* order) {
  const int members = for_each_member(g_idx, blockIdx.x, [](int, int) {});
  if (threadIdx.x == 0) padded_sizes[blockIdx.x] = round_up(members, SPAN);
  for_each_in_grid(MOST_TERMS, [&](i64 place) { order[place] = -1; });
}

__global__ void __launch_bounds__(32) order_terms(const int* g_idx, const int* padded_sizes, int* order) {
  const int group = blockIdx.x;
  int first = 0;
  for (int before = 0; before < group; ++before) first += padded_sizes[before];
  for_each_member(g_idx, group, [&](int term, int rank) { order[first + rank] = term; });
  if (group == group_count - 1 && threadIdx.x == 0)
    order[MOST_TERMS] = ceil_div(first + padded_sizes[group], BLOCK_K);
}
#endif

__device__ __forceinline__ unsigned pack_word(const Stored& b, Order order, int first_place, int first_column,
                                              int word) {
  const int lane = word / 4 % 32, packet = word / 128 % strip_packets, strip = word / 128 / strip_packets;
  unsigned bits = 0;
  for (int field = 0; field < 2 * word_pairs; ++field) {
    const int pair = (4 * packet + word % 4) * word_pairs + field % word_pairs;
    const int term = order.term_at(first_place + pair / 2 * 8 + lane % 4 * 2 + field / word_pairs);
    const int column = first_column + 16 * strip + lane / 4 * 2 + pair % 2;
    if (term >= 0 && column < N) bits |= b.code(term, column) << CODE_BITS * field;
  }
  return bits;
}

/// A block fills one run at a time.
__global__ void __launch_bounds__(256) pack_weights(const void* codes, const DTYPE* scales, const void* zeros,
                                                    const int* g_idx, Order order, char* packed) {
  const Stored b{codes, scales, zeros, g_idx};
  for (i64 index = blockIdx.x; index < i64{tiles_n} * most_steps; index += gridDim.x) {
    const int first_place = index % most_steps * BLOCK_K, first_column = index / most_steps * BLOCK_N;
    char* const run = packed + index * RUN_BYTES;
    for (int word = threadIdx.x; word < scales_start / 4; word += 256)
      reinterpret_cast<unsigned*>(run)[word] = pack_word(b, order, first_place, first_column, word);
    for (int i = threadIdx.x; i < spans * BLOCK_N; i += 256) {
      const int term = order.term_at(first_place + i / BLOCK_N * SPAN), column = first_column + i % BLOCK_N;
      const bool exists = term >= 0 && column < N;
      const int group = exists ? b.group_of(term) : 0;
      reinterpret_cast<DTYPE*>(run + scales_start)[i] = exists ? b.scale(group, column) : DTYPE(0.0f);
      if constexpr (has_zeros)
        reinterpret_cast<PackedZero*>(run + zeros_start)[i] =
            PackedZero(exists ? b.zero(group, column) : 0.0f);
    }
  }
}

#if GATHERS_A
__global__ void __launch_bounds__(256) gather_a(i64 m, const DTYPE* a, Order order, DTYPE* a_copy) {
  constexpr int row_packets = MOST_TERMS / 8;
  const int used_places = order.steps() * BLOCK_K;
  wait_for_previous_kernel();
  for_each_in_grid(m * row_packets, [&](i64 index) {
    const int first_place = index % row_packets * 8;
    if (first_place >= used_places) return;
    Packet<DTYPE, 8> packet;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int term = order.term_at(first_place + i);
      packet.at[i] = term >= 0 ? a[index / row_packets * K + term] : DTYPE(0.0f);
    }
    store_global_packet(a_copy + 8 * index, packet);
  });
}
#endif
