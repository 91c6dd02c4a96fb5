// The projection of a tile whose hidden values stay in shared memory.
#pragma once

#include "inverted_residual/hidden.cuh"
#include "inverted_residual/projection.cuh"

/// When the weights that follow the filter load. Early ones may overlap the previous kernel, but hold up x
/// if they cannot. Late ones follow x. Streamed ones need no shared memory.
enum class Weights { early, late, streamed };
constexpr bool loads_early = Weights::WEIGHTS == Weights::early;

struct TileOutputs {
  Tile tile;

  __device__ int operator()(unsigned pixel) const {
    const int row = pixel / TILE_W, column = pixel % TILE_W;
    return tile.has_output(row, column) ? tile.output(row, column) : -1;
  }
};

using TileProjection = Projection<tile_pixels, WARPS, REGION_BYTES, HALF_BYTES, TileOutputs,
                                  Weights::WEIGHTS == Weights::streamed>;
