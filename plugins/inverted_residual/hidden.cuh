// The front of the block: a tile's hidden values, from x to the activation after the depthwise filter.
// Each warp takes whole slices through both stages, so the warps never wait for each other in between.
#pragma once

#include "common/device/overlap.cuh"
#include "inverted_residual/expansion.cuh"
#include "inverted_residual/filter.cuh"

/// Waits for the previous kernel, and calls `take` with the number and the `Filtered` of each of the warp's
/// slices. Before the first call, x and the thread's earlier copies land, and then `start_copies` is called.
template <class Copier, class Taker>
__device__ __forceinline__ void for_each_hidden_slice(const Tile& tile, int first_slice, const DTYPE* x,
                                                      const char* expansions, const char* filters,
                                                      Copier start_copies, Taker take) {
  static_assert(WARPS <= SLICES, "each warp has a first slice");
  const int warp = uniform_warp_index();
  char* regions = shared_memory() + REGIONS_AT;
  const Expansion expansion = {shared_memory() + INPUTS_AT, shared_memory() + PLACES_AT};
  expansions += first_slice * ExpandWeights::bytes;
  filters += first_slice * Taps::bytes;

  ExpandWeights weights;
  Taps taps;
  if constexpr (EXPANDS) weights.load(expansions + warp * ExpandWeights::bytes);
  taps.load(filters + warp * Taps::bytes);
  if (WARPS < SLICES && tile.image == 0 && tile.number == 0) {
    if constexpr (EXPANDS) prefetch_run(expansions, SLICES * ExpandWeights::bytes);
    prefetch_run(filters, SLICES * Taps::bytes);
  }

  wait_for_previous_kernel();
  if constexpr (EXPANDS) expansion.copy_inputs(tile, x);
  commit_copies();
  if constexpr (EXPANDS) expansion.fill_places(tile);
  if constexpr (!EXPANDS) load_planes(regions, tile, x, first_slice);
#pragma unroll 1
  for (int slice = warp; slice < SLICES; slice += WARPS) clear_padding(regions + slice * REGION_BYTES, tile);
  wait_for_copies<0>();
  __syncthreads();
  start_copies();
  commit_copies();

  // The next slice's weights load into the registers of a stage that has just ended.
#pragma unroll 1
  for (int slice = warp;; slice += WARPS) {
    char* region = regions + slice * REGION_BYTES;
    const bool is_last = WARPS == SLICES || slice + WARPS >= SLICES;
    if constexpr (EXPANDS) {
      expansion.expand_slice(region, weights);
      if (!is_last) weights.load(expansions + (slice + WARPS) * ExpandWeights::bytes);
      __syncwarp();
    }
    const Filtered filtered = filter_slice<Activation::ACTIVATION>(region, taps);
    if (!is_last) taps.load(filters + (slice + WARPS) * Taps::bytes);
    take(slice, filtered);
    if (is_last) break;
  }
}

/// Adds up each of a slice's channels over the tile.
__device__ __forceinline__ void store_channel_sums(float* to, const Filtered& filtered, const Tile& tile) {
  float sums[8] = {};
  filtered.for_each([&](int row, int column, Packet<unsigned, 4> words) {
    if (!tile.has_output(row, column)) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) sums[i] += to_float(same_bits<Chunk>(words).at[i]);
  });
  // Sixteen lanes have the same channels. Each exchange halves what a lane carries.
#pragma unroll
  for (int count = 4; count > 0; count /= 2) {
    const bool keeps_upper = (lane_index() & 4 * count) != 0;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const float kept = keeps_upper ? sums[count + i] : sums[i],
                  given = keeps_upper ? sums[i] : sums[count + i];
      sums[i] = kept + __shfl_xor_sync(~0U, given, 4 * count);
    }
  }
  const float total = sums[0] + __shfl_xor_sync(~0U, sums[0], 2);
  if (lane_index() % 4 < 2) to[8 * Filtered::half() + lane_index() / 4] = total;
}
