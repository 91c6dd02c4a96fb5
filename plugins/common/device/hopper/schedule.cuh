// Which tiles a block takes, which part of their sums, and which blocks of its cluster share its operands.
#pragma once

#include "common/device/hopper/plan.cuh"
#include "common/device/tile_order.cuh"

namespace hopper {

/// A tile takes each block `steps` stages of `block_k` terms. Those past the end of k are zeros.
struct Tile {
  int matrix, output, row, column, term;  ///< `output` differs from `matrix` for the later parts of k.
};

/// A block whose tile lies outside C still loads its share for the team.
template <class P>
struct Schedule {
  static constexpr unsigned columns = ceil_div(ceil_div(P::pitch, P::block_n), P::cluster_n);
  static constexpr bool is_one_matrix = P::batch_count == 1 && P::parts == 1;

  /// In terms, from one step to the next and from one piece of k to the next. Pieces take turns in a sliced
  /// B.
  static constexpr int step_stride = P::block_k * (P::b_is_sliced ? P::splits * P::parts : 1);
  static constexpr int piece_stride = P::block_k * (P::b_is_sliced ? 1 : P::steps);

  unsigned rows, matrices = P::batch_count;
  unsigned in_m = blockIdx.x % P::cluster_m, in_n = blockIdx.x / P::cluster_m % P::cluster_n;
  unsigned split = blockIdx.x / P::team_size % P::splits;

  __device__ unsigned place(unsigned turn) const {
    return blockIdx.x / P::cluster_size + turn * (gridDim.x / P::cluster_size);
  }
  __device__ bool has(unsigned turn) const {
    return P::persistent ? place(turn) < rows * columns * matrices * P::parts : turn == 0;
  }

  __device__ Tile tile(unsigned turn) const {
    const auto [output, row, column] = tile_at<P::band, columns, is_one_matrix>(place(turn), rows);
    const unsigned piece = (P::parts > 1 ? output / matrices * P::splits : 0) + split;
    return {static_cast<int>(P::parts > 1 ? output % matrices : output), static_cast<int>(output),
            static_cast<int>((row * P::cluster_m + in_m) * P::block_m),
            static_cast<int>((column * P::cluster_n + in_n) * P::block_n),
            static_cast<int>(piece * piece_stride)};
  }

  __device__ unsigned rank(unsigned m, unsigned n) const {
    return split * P::team_size + n * P::cluster_m + m;
  }

  /// Neighbours along n share A, and those along m share B.
  __device__ Sharing sharing_a() const {
    constexpr unsigned one_row = ((1U << P::team_size) - 1) / ((1U << P::cluster_m) - 1);
    return {static_cast<unsigned short>(one_row << rank(in_m, 0)), static_cast<int>(in_n)};
  }
  __device__ Sharing sharing_b() const {
    return {static_cast<unsigned short>(((1U << P::cluster_m) - 1) << rank(0, in_n)), static_cast<int>(in_m)};
  }

  /// The blocks that load into this one, itself included. It loads into the same ones.
  static constexpr int partners = P::cluster_m + P::cluster_n - 1;
  __device__ unsigned partner(unsigned i) const {
    return i < P::cluster_m ? rank(i, in_n) : rank(in_m, (in_n + i - P::cluster_m + 1) % P::cluster_n);
  }
};

}  // namespace hopper
