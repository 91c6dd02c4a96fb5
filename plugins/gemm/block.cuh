// One block's BLOCK_M x BLOCK_N tile of C, with either main loop.
#pragma once

#include "common/device/operand.cuh"
#include "common/device/sums.cuh"

struct TilePlace {
  i64 matrix;
  i64 row;
  int column;
};

/// Blocks walk down bands of a few tile rows, so that those that run together share both operands in L2.
__device__ __forceinline__ TilePlace place_tile(i64 m) {
  constexpr unsigned tiles_n = ceil_div(N, BLOCK_N);
  constexpr unsigned band_height = 8;
  const auto tiles_m = static_cast<unsigned>(ceil_div(m, BLOCK_M));
  const unsigned matrix = BATCH_COUNT > 1 ? blockIdx.x / (tiles_m * tiles_n) : 0;
  const unsigned tile = blockIdx.x - matrix * tiles_m * tiles_n;
  const unsigned band_top = tile / (band_height * tiles_n) * band_height;
  const unsigned in_band = tile % (band_height * tiles_n);
  const unsigned height = smaller(band_height, tiles_m - band_top);
  return {matrix, i64{band_top + in_band % height} * BLOCK_M, static_cast<int>(in_band / height * BLOCK_N)};
}

template <class Product>
__device__ __forceinline__ void compute_tile(i64 m, const DTYPE* a, const DTYPE* b, const OUT_DTYPE* bias,
                                             OUT_DTYPE* c) {
  const auto [matrix, row, column] = place_tile(m);
  const MatrixOperand<DTYPE, BLOCK_M, K, !TRANSPOSE_A, VECTOR_A> left(a + matrix * m * K, m, row);
  const MatrixOperand<DTYPE, BLOCK_N, K, TRANSPOSE_B, VECTOR_B> right(b + matrix * N * K, N, column);
  const auto sums = Product::template multiply<true>(left, right);

  const Destination<OUT_DTYPE> to{c + (matrix * m + row) * N + column, N, m - row, N - column};
  store_sums<Activation::ACTIVATION, widest_packet<OUT_DTYPE>(N, BLOCK_N)>(sums, bias + column, to);
}
