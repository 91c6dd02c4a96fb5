// One launch for each layer, and one thread for each of its outputs.
#include "common/device/epilogue.cuh"

template <int Inputs, int Outputs, class Out, Activation Kind, class Operands = NoOperands,
          class Finish = Epilogue<Out, Kind, HAS_BIAS, Unscaled, Operands>>
__global__ void __launch_bounds__(THREADS)
    mlp_naive(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
              typename Finish::Argument operands, Out* __restrict__ y) {
  constexpr int unit_tiles = ceil_div(Outputs, BLOCK_X);
  const i64 block = folded_block_index();
  const i64 unit = block % unit_tiles * BLOCK_X + threadIdx.x;
  const i64 row = block / unit_tiles * BLOCK_Y + threadIdx.y;
  if (row >= batch || unit >= Outputs) return;

  constexpr int unroll = UNROLL;
  float sum = 0.0f;
#pragma unroll unroll
  for (int k = 0; k < Inputs; ++k)
    sum = fmaf(to_float(x[row * Inputs + k]), to_float(w[unit * Inputs + k]), sum);
  const Finish finish(operands);
  y[row * Outputs + unit] = from_float<Out>(finish.at(row * Outputs + unit, sum, finish.offset(unit)));
}
