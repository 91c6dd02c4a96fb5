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
