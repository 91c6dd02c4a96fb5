// The whole block in one launch. A cluster takes one tile of the output, and its blocks share the hidden
// channels.
#include "inverted_residual/tile_projection.cuh"

__global__ void __launch_bounds__(32 * WARPS, MIN_BLOCKS)
    inverted_residual_fused(const DTYPE* x, const char* expansions, const char* filters,
                            const char* projections, const DTYPE* project_bias, DTYPE* y) {
  const Tile tile(blockIdx.x / CLUSTER);
  const int rank = blockIdx.x % CLUSTER;
  char* regions = shared_memory() + REGIONS_AT;

  TileProjection projection(tile.image, 0, {tile}, projections + rank * projection_bytes);
  const auto copy_weights_if = [&](bool is_time) {
    if (is_time) projection.copy_weights(project_bias);
  };
  copy_weights_if(loads_early);
  for_each_hidden_slice(
      tile, rank * SLICES, x, expansions, filters, [&] { copy_weights_if(!loads_early); },
      [&](int slice, const Filtered& filtered) { filtered.store_in(regions + slice * REGION_BYTES); });

  projection.fetch(x);
  wait_for_copies<0>();
  __syncthreads();
  projection.multiply</*Gated=*/false>(regions);
  projection.finish(y);
}
