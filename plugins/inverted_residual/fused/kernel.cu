// The whole block in one launch. A cluster takes one tile of the output, and its blocks share the hidden
// channels.
#include "inverted_residual/hidden.cuh"
#include "inverted_residual/projection.cuh"

struct TileOutputs {
  Tile tile;

  __device__ int operator()(unsigned pixel) const {
    const int row = pixel / TILE_W, column = pixel % TILE_W;
    return tile.has_output(row, column) ? tile.output(row, column) : -1;
  }
};

__global__ void __launch_bounds__(32 * WARPS, MIN_BLOCKS)
    inverted_residual_fused(const DTYPE* x, const char* expansions, const char* filters,
                            const char* projections, const DTYPE* project_bias, DTYPE* y) {
  const Tile tile(blockIdx.x / CLUSTER);
  const int rank = blockIdx.x % CLUSTER;
  char* regions = shared_memory() + REGIONS_AT;

  Projection<tile_pixels, WARPS, REGION_BYTES, HALF_BYTES, TileOutputs> projection(tile.image, 0, {tile});
  projection.copy_weights(projections + rank * projection.weight_bytes, project_bias);

  for_each_hidden_slice(
      tile, rank * SLICES, x, expansions, filters,
      [&](int slice, const Filtered& filtered) { filtered.store_in(regions + slice * REGION_BYTES); });

  projection.fetch_residuals(x);
  __syncthreads();
  projection.multiply</*Gated=*/false>(regions);
  projection.finish(y);
}
