// Which tiles a block takes, which part of their sums, and which blocks of its cluster share its operands.
#pragma once

#include "common/device/wgmma.cuh"
#include "gemm/tile_order.cuh"

/// A cluster has SPLITS teams, each with its own part of k. A team has CLUSTER_M x CLUSTER_N neighbouring
/// tiles.
constexpr int team_size = CLUSTER_M * CLUSTER_N, cluster_size = SPLITS * team_size;

/// A tile takes each block STEPS stages of BLOCK_K terms. Those past the end of k are zeros.
struct Tile {
  int matrix, output, row, column, term;  ///< `output` differs from `matrix` for the later parts of k.
};

/// A block whose tile lies outside C still loads its share for the team.
struct Schedule {
  static constexpr unsigned columns = ceil_div(ceil_div(N, BLOCK_N), CLUSTER_N);
  static constexpr bool is_one_matrix = BATCH_COUNT == 1 && PARTS == 1;

  unsigned rows;
  unsigned in_m = blockIdx.x % CLUSTER_M, in_n = blockIdx.x / CLUSTER_M % CLUSTER_N;
  unsigned split = blockIdx.x / team_size % SPLITS;

  __device__ unsigned place(unsigned turn) const {
    return blockIdx.x / cluster_size + turn * (gridDim.x / cluster_size);
  }
  __device__ bool has(unsigned turn) const {
    return PERSISTENT ? place(turn) < rows * columns * BATCH_COUNT * PARTS : turn == 0;
  }

  __device__ Tile tile(unsigned turn) const {
    const auto [output, row, column] = tile_at<BAND, columns, is_one_matrix>(place(turn), rows);
    const unsigned piece = (PARTS > 1 ? output / BATCH_COUNT * SPLITS : 0) + split;
    return {static_cast<int>(PARTS > 1 ? output % BATCH_COUNT : output), static_cast<int>(output),
            static_cast<int>((row * CLUSTER_M + in_m) * BLOCK_M),
            static_cast<int>((column * CLUSTER_N + in_n) * BLOCK_N),
            static_cast<int>(piece * STEPS * BLOCK_K)};
  }

  __device__ unsigned rank(unsigned m, unsigned n) const { return split * team_size + n * CLUSTER_M + m; }

  /// Neighbours along n share A, and those along m share B.
  __device__ Sharing sharing_a() const {
    constexpr unsigned one_row = ((1U << team_size) - 1) / ((1U << CLUSTER_M) - 1);
    return {static_cast<unsigned short>(one_row << rank(in_m, 0)), static_cast<int>(in_n)};
  }
  __device__ Sharing sharing_b() const {
    return {static_cast<unsigned short>(((1U << CLUSTER_M) - 1) << rank(0, in_n)), static_cast<int>(in_m)};
  }

  /// The blocks that load into this one, itself included. It loads into the same ones.
  static constexpr int partners = CLUSTER_M + CLUSTER_N - 1;
  __device__ unsigned partner(unsigned i) const {
    return i < CLUSTER_M ? rank(i, in_n) : rank(in_m, (in_n + i - CLUSTER_M + 1) % CLUSTER_N);
  }
};
