// Multiplies a warp's strip of 16 patches, which it gathers from shared memory, with either instruction.
#pragma once

#include "conv2d/patch/layout.cuh"

using StripSums = float[columns / 2];

/// The left operand of one step of 16 terms.
using Fragment = unsigned[4];

__device__ __forceinline__ void request_weights(char* memory, const DTYPE* packed, int filter_tile) {
  const char* const from = reinterpret_cast<const char*>(packed) + i64{filter_tile} * weight_bytes;
  for (int byte = 16 * threadIdx.x; byte < weight_bytes; byte += 16 * THREADS)
    copy_async<16>(memory + byte, from + byte);
}

/// Reads a step's fragment, given the corners of this lane's two patches.
__device__ __forceinline__ void gather(Fragment& fragment, const unsigned* upper, const unsigned* lower,
                                       int step) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    // Four lanes read four words, which are neighbours unless a run ends. As a sum of jumps, the part that
    // depends on the lane has only a few forms, and the rest is an immediate offset.
    const int first = 8 * step + 4 * half, in_quad = threadIdx.x % 4;
    int from_first = in_quad;
#pragma unroll
    for (int i = 1; i < 4; ++i) {
      const int jump = place_of_word(first + i) - place_of_word(first + i - 1) - 1;
      if (jump != 0) from_first += opaque(in_quad >= i ? jump : 0);
    }
    fragment[2 * half] = (upper + from_first)[place_of_word(first)];
    fragment[2 * half + 1] = (lower + from_first)[place_of_word(first)];
  }
}

/// Steps are gathered and multiplied in even bursts of at most BURST, each over one span of columns.
__device__ constexpr int burst_from(int first) {
  int alike = 1;
  while (first + alike < STEPS && span_of(first + alike) == span_of(first)) ++alike;
  return ceil_div(alike, ceil_div(alike, BURST));
}

template <class Instruction, int First>
__device__ __forceinline__ void multiply_from(StripSums& sums, const unsigned* upper, const unsigned* lower) {
  constexpr Span span = span_of(First);
  constexpr int count = burst_from(First);
  constexpr bool replaces = First == 0 && span == Span{0, columns};
  if constexpr (First == 0 && !replaces) memset(sums, 0, sizeof sums);
  // ptxas serialises wgmma on registers that also belong to a span of another width. Adding zero makes it
  // copy them.
  constexpr bool copies = First > 0 && span_of(larger(First - 1, 0)) != span;
  float part[(span.end - span.begin) / 2];
#pragma unroll
  for (int i = 0; i < (span.end - span.begin) / 2; ++i)
    part[i] = copies ? sums[span.begin / 2 + i] + 0.0f : sums[span.begin / 2 + i];

  Fragment fragments[count];
#pragma unroll
  for (int i = 0; i < count; ++i) gather(fragments[i], upper, lower, First + i);
  Instruction::begin(part);
#pragma unroll
  for (int i = 0; i < count; ++i) {
    const int step = First + i;
    Instruction::multiply(part, fragments[i], step / 4 * slice_bytes + 128 * span.begin + step % 4 * 32,
                          i > 0 || !replaces);
  }
  Instruction::end(part);
#pragma unroll
  for (int i = 0; i < (span.end - span.begin) / 2; ++i) sums[span.begin / 2 + i] = part[i];
  if constexpr (First + count < STEPS) multiply_from<Instruction, First + count>(sums, upper, lower);
}
