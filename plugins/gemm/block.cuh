// One block's BLOCK_M x BLOCK_N tile of C, with the main loop that was included before this file.
#pragma once

#include "common/device/operand.cuh"
#include "common/device/optional_overlap.cuh"
#include "common/device/sums.cuh"
#include "common/device/tile_order.cuh"
#include "gemm/finish.cuh"

/// With several `Parts` of k, a block takes one, and `c` gets the bare sums of each part in turn.
template <int Parts, class Out = typename Select<Parts == 1, OUT_DTYPE, float>::Type>
__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    gemm_block(i64 m, Unaliased<const DTYPE> a, Unaliased<const DTYPE> b, Finish finish, Unaliased<Out> c) {
  constexpr bool is_one_matrix = BATCH_COUNT == 1 && Parts == 1;
  const TileIndex tile = tile_at<8, ceil_div(N, BLOCK_N), is_one_matrix>(blockIdx.x, ceil_div(m, BLOCK_M));
  const i64 matrix = tile.matrix % BATCH_COUNT, row = i64{tile.row} * BLOCK_M;
  const int column = tile.column * BLOCK_N, part = Parts == 1 ? 0 : tile.matrix / BATCH_COUNT;

  const MatrixOperand<DTYPE, BLOCK_M, K, !TRANSPOSE_A, VECTOR_A, Parts> left(a + matrix * m * K, m, row,
                                                                             part);
  const MatrixOperand<DTYPE, BLOCK_N, K, TRANSPOSE_B, VECTOR_B, Parts> right(b + matrix * N * K, N, column,
                                                                             part);
  wait_if_overlapping<THREADS>(b, B_IS_WEIGHTS ? i64{BATCH_COUNT} * N * K * sizeof(DTYPE) : 0);
  const i64 first_output = (tile.matrix * m + row) * N + column;
  prefetch_operands<Parts == 1 ? Finish::per_output : 0, Out, BLOCK_N>(
      finish, first_output, N, smaller<i64>(m - row, BLOCK_M), N - column, threadIdx.x, THREADS);
  const auto sums = BlockProduct::multiply<true>(left, right);

  constexpr int vector = widest_packet<Out>(N, BLOCK_N);
  const Destination<Out> to{c + (tile.matrix * m + row) * N + column, N, m - row, N - column, first_output};
  if constexpr (Parts == 1) {
    store_sums<vector>(sums, finish, column, to);
  } else {
    store_sums<vector>(sums, Epilogue<Out, Activation::none, false>{}, 0, to);
  }
}
