// One block's BLOCK_M x BLOCK_N tile of one layer, with either main loop.
#pragma once

#include "common/device/operand.cuh"
#include "common/device/sums.cuh"

template <class Product, int Inputs, int Outputs, Activation Kind, class Out>
__device__ __forceinline__ void compute_tile(i64 batch, const DTYPE* x, const DTYPE* w, const Out* bias,
                                             Out* y) {
  constexpr unsigned unit_tiles = ceil_div(Outputs, BLOCK_N);
  const int unit = blockIdx.x % unit_tiles * BLOCK_N;
  const i64 row = i64{blockIdx.x / unit_tiles} * BLOCK_M;

  constexpr int vector = widest_packet<DTYPE>(Inputs, VECTOR);
  const MatrixOperand<DTYPE, BLOCK_M, Inputs, true, vector> inputs(x, batch, row);
  const MatrixOperand<DTYPE, BLOCK_N, Inputs, true, vector> weights(w, Outputs, unit);
  const auto sums = Product::template multiply<true>(inputs, weights);

  const Destination<Out> to{y + row * Outputs + unit, Outputs, batch - row, Outputs - unit};
  store_sums<Kind, widest_packet<Out>(Outputs, BLOCK_N)>(sums, bias + unit, to);
}
