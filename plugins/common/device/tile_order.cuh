// The order in which tiles of C are dealt out.
#pragma once

#include "common/device/numeric.cuh"

/// In tiles. With parts of k, each has matrices of its own: `matrix` is part * batch_count + the place in the
/// batch.
struct TileIndex {
  unsigned matrix, row, column;
};

/// Walks down bands of `Band` rows, so that the tiles that run together share both operands in L2.
template <unsigned Band, unsigned Columns, bool IsOneMatrix>
__device__ __forceinline__ TileIndex tile_at(unsigned place, unsigned rows) {
  const unsigned matrix = IsOneMatrix ? 0 : place / (rows * Columns);
  const unsigned in_matrix = place - matrix * rows * Columns;
  const unsigned top = in_matrix / (Band * Columns) * Band, in_band = in_matrix % (Band * Columns);
  const unsigned height = smaller(Band, rows - top);
  return {matrix, top + in_band % height, in_band / height};
}
