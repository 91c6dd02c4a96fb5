// The shared memory of the wgmma family, and its two products.
//
// TMA lays out a head as panels. Each has one line of every token, and is swizzled over that width.
#pragma once

#define WGMMA_WIDTH KEYS
#include "attention/softmax.cuh"
#include "common/device/ring.cuh"
#include "common/device/wgmma.cuh"

constexpr int tile_rows = 64 * CONSUMERS;
constexpr int line_terms = LINE_BYTES / 2, panels = ceil_div(HEAD_SIZE, line_terms);
constexpr int query_panel_bytes = tile_rows * LINE_BYTES, key_panel_bytes = KEYS * LINE_BYTES;

struct Memory {
  using Queries = Ring<Q_STAGES, panels * query_panel_bytes>;
  using Keys = Ring<STAGES, panels * key_panel_bytes>;
  static constexpr int staging_at = Queries::bytes + 2 * Keys::bytes;
  static constexpr int barriers_at = staging_at + tile_rows * sizeof(PaddedRow);
  static_assert(barriers_at + Queries::barrier_bytes + 2 * Keys::barrier_bytes == SHARED_BYTES,
                "the host must count shared memory as the kernel does");

  __device__ static SharedAddress at(int offset) { return shared_address(shared_memory()) + offset; }
  __device__ static Queries queries() { return {at(0), at(barriers_at + 2 * Keys::barrier_bytes)}; }
  __device__ static Keys keys() { return {at(Queries::bytes), at(barriers_at)}; }
  __device__ static Keys values() {
    return {at(Queries::bytes + Keys::bytes), at(barriers_at + Keys::barrier_bytes)};
  }
  __device__ static PaddedRow* staging() {
    return reinterpret_cast<PaddedRow*>(shared_memory() + staging_at);
  }
};

/// Keeps the weights in their registers up to here, and their rounding from moving past.
__device__ __forceinline__ void pin(Weights& weights) {
#pragma unroll
  for (int i = 0; i < KEYS / 4; ++i) asm volatile("" : "+r"(weights[i / 4][i % 4])::"memory");
}

/// `queries` is the first of a warpgroup's 64.
__device__ __forceinline__ void start_scoring(Scores& scores, SharedAddress queries, SharedAddress keys) {
  const Descriptor a = k_major_descriptor(queries), b = k_major_descriptor(keys);
  begin_wgmma_group();
#pragma unroll
  for (int term = 0; term < DEPTH; term += 16) {
    const int panel = term / line_terms, in_line = term % line_terms * 2;
    start_wgmma<Element, true, true>(scores, (a + (panel * query_panel_bytes + in_line)).bits<LINE_BYTES>(),
                                     (b + (panel * key_panel_bytes + in_line)).bits<LINE_BYTES>(),
                                     /*adds=*/term > 0);
  }
  end_wgmma_group();
}

// clang-format off
#define WGMMA_TRANSPOSED(types, width, in0, in1, in2, in3, in4, in5) \
  asm volatile(WGMMA_TEXT(types, width, "{%" #in0 ", %" #in1 ", %" #in2 ", %" #in3 "}, %" #in4, in5, ", 1") \
               : "+f"(sums[0]) WGMMA_SUMS_##width(WGMMA_OUTPUT) \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}))
#define WGMMA_TRANSPOSED_CASE(...) \
  if constexpr (is_same<Element, f16>) WGMMA_TRANSPOSED("k16.f32.f16.f16", __VA_ARGS__); \
  else WGMMA_TRANSPOSED("k16.f32.bf16.bf16", __VA_ARGS__);

/// A product with A in registers, and a B whose lines are its terms.
__device__ __forceinline__ void start_transposed_wgmma(Sums& sums, const unsigned (&a)[4], unsigned long long b, bool adds) {
  WGMMA_ROW_OF(DEPTH)(WGMMA_TRANSPOSED_CASE);
}
// clang-format on

__device__ __forceinline__ void start_adding_values(Sums& sums, const Weights& weights, SharedAddress values,
                                                    bool adds) {
  // In a transposed operand, the descriptor's leading offset is from one panel to the next.
  const Descriptor b = {key_panel_bytes >> 4 << 16 | (values & 0x3FFFF) >> 4};
  begin_wgmma_group();
#pragma unroll
  for (int key = 0; key < KEYS; key += 16)
    start_transposed_wgmma(sums, weights[key / 16], (b + key * LINE_BYTES).bits<LINE_BYTES>(),
                           adds || key > 0);
  end_wgmma_group();
}
