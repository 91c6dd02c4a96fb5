// A block with squeeze-and-excite on small images, in one launch. A cluster takes a whole image, and its
// blocks share the hidden channels.
#include "common/device/blocks/gating.cuh"
#include "inverted_residual/tile_projection.cuh"

__global__ void __launch_bounds__(block_threads, MIN_BLOCKS)
    inverted_residual_whole(const DTYPE* x, const char* expansions, const char* filters,
                            const DTYPE* squeeze_w, const DTYPE* squeeze_bias, const char* excitations,
                            const char* projections, const DTYPE* project_bias, DTYPE* y) {
  const Tile tile(blockIdx.x / CLUSTER);
  const int rank = blockIdx.x % CLUSTER;
  char* regions = shared_memory() + REGIONS_AT;

  TileProjection projection(tile.image, 0, {tile}, projections + rank * projection_bytes);
  const Gating gating(squeeze_w, squeeze_bias, excitations);
  const auto copy_weights_if = [&](bool is_time) {
    if (!is_time) return;
    gating.copy_weights();
    projection.copy_weights(project_bias);
  };
  copy_weights_if(loads_early);
  for_each_hidden_slice(
      tile, rank * SLICES, x, expansions, filters, [&] { copy_weights_if(!loads_early); },
      [&](int slice, const Filtered& filtered) {
        filtered.store_in(regions + slice * REGION_BYTES);
        store_channel_sums(&as<float>(gating.channel_sums + 64 * slice), filtered, tile);
      });

  projection.fetch(x);
  wait_for_copies<0>();
  __syncthreads();
  gating.run();
  projection.multiply</*Gated=*/true>(regions, gating.gates);
  projection.finish(y);
}
