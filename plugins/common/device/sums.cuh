// A block's finished sums in shared memory, and the way from there to a row-major matrix.
//
// The main loops leave their result in this form. It frees the stores from the layout of the accumulators,
// so they are coalesced and edges, pooling and activations are written once.
#pragma once

#include "common/device/epilogue.cuh"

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
  i64 first_output = 0;  ///< The corner's index in the layer's output, if the epilogue has operands.
};

/// Finishes the sums, the first of which is for `first_channel`, and writes them in packets of `Vector`.
template <int Vector, class Tile, class Finish, class Out, bool Global>
__device__ __forceinline__ void store_sums(Tile sums, Finish finish, int first_channel,
                                           Destination<Out, Global> to) {
  static_assert(Tile::row_major && Tile::columns % Vector == 0, "packets must tile the rows");
  const float scale = finish.scale();
  constexpr int row_packets = Tile::columns / Vector;
  // A thread stays in its columns, so it reads their biases once.
  constexpr int across = smaller(row_packets, THREADS), down = THREADS / across;
  if (threadIdx.x >= across * down) return;
  const int rows = static_cast<int>(smaller<i64>(to.rows_left, Tile::rows));
  const int columns = smaller(to.columns_left, Tile::columns);

  for (int column = threadIdx.x % across * Vector; column < columns; column += across * Vector) {
    const auto offsets = finish.template offsets<Vector>(i64{first_channel} + column);
#pragma unroll 2
    for (int row = threadIdx.x / across; row < rows; row += down) {
      const auto values = load_packet<Vector>(sums.at(row, column));
      OperandValues operands[Vector];
      finish.load(operands, to.first_output + row * to.pitch + column);
      Packet<Out, Vector> result;
#pragma unroll
      for (int i = 0; i < Vector; ++i)
        result.at[i] = from_float<Out>(finish(values.at[i], to_float(offsets.at[i]), scale, operands[i]));
      Out* const address = to.corner + row * to.pitch + column;
      if constexpr (Global) {
        store_global_packet(address, result);
      } else {
        store_packet(address, result);
      }
    }
  }
}
