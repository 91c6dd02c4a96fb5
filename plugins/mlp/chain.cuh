// One block's BLOCK_M x BLOCK_N tile of one layer, with the main loop that was included before this file.
#pragma once

#include "common/device/operand.cuh"
#include "common/device/optional_overlap.cuh"
#include "common/device/sums.cuh"

template <int Inputs, int Outputs, class Out, Activation Kind, class Operands = NoOperands,
          class Finish = Epilogue<Out, Kind, HAS_BIAS, Unscaled, Operands>>
__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    mlp_block(i64 batch, Unaliased<const DTYPE> x, const DTYPE* __restrict__ w,
              typename Finish::Argument operands, Unaliased<Out> y) {
  constexpr unsigned unit_tiles = ceil_div(Outputs, BLOCK_N);
  const int unit = blockIdx.x % unit_tiles * BLOCK_N;
  const i64 row = i64{blockIdx.x / unit_tiles} * BLOCK_M;

  constexpr int vector = widest_packet<DTYPE>(Inputs, VECTOR);
  const MatrixOperand<DTYPE, BLOCK_M, Inputs, true, vector> inputs(x, batch, row);
  const MatrixOperand<DTYPE, BLOCK_N, Inputs, true, vector> weights(w, Outputs, unit);
  wait_if_overlapping<THREADS>(w, i64{Inputs} * Outputs * sizeof(DTYPE));
  const auto sums = BlockProduct::multiply<true>(inputs, weights);

  const Destination<Out> to{y + row * Outputs + unit, Outputs, batch - row, Outputs - unit,
                            row * Outputs + unit};
  store_sums<widest_packet<Out>(Outputs, BLOCK_N)>(sums, Finish(operands), unit, to);
}
