// A block's finished sums in shared memory, and the way from there to a row-major matrix.
//
// The main loops leave their result in this form. It frees the stores from the layout of the accumulators,
// so they are coalesced and edges, pooling and activations are written once.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/numeric.cuh"

template <int Rows, int Columns, bool RowMajor>
struct Sums {
  static constexpr int rows = Rows, columns = Columns;
  static constexpr bool row_major = RowMajor;
  static constexpr int pitch = RowMajor ? Columns + 8 : Rows + 4;  // Padded against bank conflicts.
  static constexpr int bytes = (RowMajor ? Rows : Columns) * pitch * 4;

  float* data;

  __device__ float* at(int row, int column) const {
    return data + (RowMajor ? row * pitch + column : column * pitch + row);
  }
};

/// The part of a row-major matrix that starts at a tile's corner, in global or else in shared memory.
template <class Element, bool Global = true>
struct Destination {
  Element* corner;
  i64 pitch;
  i64 rows_left;
  int columns_left;
};

/// Writes activation(scale * sums + bias) in packets of `Vector`. `bias` starts at the tile's first column.
template <Activation Kind, int Vector, bool HasBias = HAS_BIAS, class Tile, class Bias, class Out,
          bool Global>
__device__ __forceinline__ void store_sums(Tile sums, const Bias* __restrict__ bias,
                                           Destination<Out, Global> to, float scale = 1) {
  static_assert(Tile::row_major && Tile::columns % Vector == 0, "packets must tile the rows");
  constexpr int row_packets = Tile::columns / Vector;
  // A thread stays in its columns, so it reads their biases once.
  constexpr int across = smaller(row_packets, THREADS), down = THREADS / across;
  if (threadIdx.x >= across * down) return;
  const int rows = static_cast<int>(smaller<i64>(to.rows_left, Tile::rows));
  const int columns = smaller(to.columns_left, Tile::columns);

  for (int column = threadIdx.x % across * Vector; column < columns; column += across * Vector) {
    Packet<Bias, Vector> offsets{};
    if constexpr (HasBias) offsets = load_packet<Vector>(bias + column);
#pragma unroll 2
    for (int row = threadIdx.x / across; row < rows; row += down) {
      const auto values = load_packet<Vector>(sums.at(row, column));
      Packet<Out, Vector> result;
#pragma unroll
      for (int i = 0; i < Vector; ++i) {
        const float sum = HasBias ? fmaf(scale, values.at[i], to_float(offsets.at[i])) : scale * values.at[i];
        result.at[i] = from_float<Out>(activate<Kind>(sum));
      }
      Out* const address = to.corner + row * to.pitch + column;
      if constexpr (Global) {
        store_global_packet(address, result);
      } else {
        store_packet(address, result);
      }
    }
  }
}
