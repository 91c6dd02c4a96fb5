// The loop of the patch kernels, with either instruction. A block keeps one tile of filters in shared memory.
// Its TEAMS share only those: each copies in the lines under a tile of consecutive patches, STAGES - 1 tiles
// ahead, and each warp then gathers PASSES strips of 16 patches from them into registers.
#pragma once

#include "common/device/optional_overlap.cuh"
#include "conv2d/patch/lines.cuh"
#include "conv2d/patch/writer.cuh"

constexpr unsigned tile_patches = 16 * TEAM_WARPS * PASSES;

// Shared memory holds the weights, the biases, each warp's buffer for outputs, and each team's stages.
constexpr int buffers_start = weight_bytes + 4 * LINE_COLUMNS;
constexpr int stages_start = buffers_start + THREADS / 32 * StripWriter::bytes;
static_assert(stages_start + TEAMS * STAGES * STAGE_BYTES <= SHARED_BYTES, "too little shared memory");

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

/// Lane i gives the `corner` of the strip's patch i % 16.
template <class Instruction>
__device__ __forceinline__ void multiply_strip(StripSums& sums, const unsigned* stage, unsigned corner) {
  const int row = threadIdx.x % 32 / 4;
  multiply_from<Instruction, 0>(sums, stage + __shfl_sync(~0U, corner, row),
                                stage + __shfl_sync(~0U, corner, row + 8));
}

template <class Instruction>
__global__ void __launch_bounds__(THREADS, 1)
    conv2d_patch(i64 batch, Unaliased<const DTYPE> x, const DTYPE* __restrict__ packed,
                 Finish::Argument operands, Unaliased<OUT_DTYPE> y) {
  const Finish finish(operands);
  const int warp = uniform_warp_index(), team = warp / TEAM_WARPS;
  const int filter_tile = blockIdx.x % FILTER_TILES;
  char* const memory = shared_memory();
  const auto stage_at = [&](unsigned turn) {
    return reinterpret_cast<unsigned*>(memory + stages_start + (team * STAGES + turn % STAGES) * STAGE_BYTES);
  };

  // Tiles are dealt out to all blocks before any block's second team gets one.
  const unsigned patches = batch * BANDS * band_patches, blocks = gridDim.x / FILTER_TILES;
  const auto first_patch = [&](unsigned turn) {
    return ((turn * TEAMS + team) * blocks + blockIdx.x / FILTER_TILES) * tile_patches;
  };
  const auto lines_of = [&](unsigned turn) {
    const unsigned first = first_patch(turn);
    return Lines(stage_at(turn), x, Patch(first), Patch(smaller(first + tile_patches, patches) - 1));
  };
  const auto request = [&](unsigned turn) {
    if (first_patch(turn) < patches) lines_of(turn).request(x + batch * image_size - 1);
    commit_copies();
  };

  request_weights(memory, packed, filter_tile);
  commit_copies();
  wait_if_overlapping();
#pragma unroll 1
  for (int turn = 0; turn < STAGES - 1; ++turn) request(turn);
  float* const biases = reinterpret_cast<float*>(memory + weight_bytes);
  for (int i = threadIdx.x; HAS_BIAS && i < LINE_COLUMNS; i += THREADS)
    biases[i] = finish.offset(smaller(filter_tile * TILE_F + filter_of(i), FILTERS - 1));
  wait_for_copies<STAGES - 1>();
  Instruction::publish_weights();
  __syncthreads();

  const StripWriter writer(y, finish, filter_tile * TILE_F, biases,
                           memory + buffers_start + warp * StripWriter::bytes);
#pragma unroll 1
  for (unsigned turn = 0; first_patch(turn) < patches; ++turn) {
    wait_for_copies<STAGES - 2>();
    if constexpr (ODD_ROWS) lines_of(turn).realign();
    // This tile has arrived, and the team has read the last one.
    wait_at_named_barrier<team_threads>(1 + team);
    request(turn + STAGES - 1);

    const unsigned first = first_patch(turn), first_line = Patch(first).line();
#pragma unroll 1
    for (int pass = 0; pass < PASSES; ++pass) {
      const unsigned index = first + 16 * (pass * TEAM_WARPS + warp % TEAM_WARPS) + threadIdx.x % 16;
      const Patch patch(smaller(index, patches - 1));
      StripSums sums;
      multiply_strip<Instruction>(
          sums, stage_at(turn),
          (patch.line() - first_line) * (LINE_RUNS * PITCH_WORDS) + patch.column * (STEP_WORDS + GAP_WORDS));
      writer.store(sums, patch, index < patches);
    }
  }
}
