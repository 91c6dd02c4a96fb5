// The front of the block: a tile's hidden values, from x to the activation after the depthwise filter.
// Each warp takes whole slices through both stages, so the warps never wait for each other in between.
#pragma once

#include "common/device/blocks/filter.cuh"
#include "common/device/overlap.cuh"
#include "inverted_residual/expansion.cuh"

/// Waits for the previous kernel, and calls `take` with the number and the `Filtered` of each of the warp's
/// slices. The thread's earlier copies land before the first call.
template <class Taker>
__device__ __forceinline__ void for_each_hidden_slice(const Tile& tile, int first_slice, const DTYPE* x,
                                                      const char* expansions, const char* filters,
                                                      Taker take) {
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
