// One thread for each element of C, reading both operands straight from global memory.
#include "gemm/finish.cuh"

__global__ void __launch_bounds__(THREADS)
    gemm_naive(i64 m, const DTYPE* __restrict__ a, const DTYPE* __restrict__ b, Finish finish,
               OUT_DTYPE* __restrict__ c) {
  constexpr i64 tiles_n = ceil_div<i64>(N, BLOCK_X);
  const i64 tiles_m = ceil_div(m, BLOCK_Y);
  const i64 block = folded_block_index();
  const i64 column = block % tiles_n * BLOCK_X + threadIdx.x;
  const i64 row = block / tiles_n % tiles_m * BLOCK_Y + threadIdx.y;
  const i64 matrix = block / tiles_n / tiles_m;
  if (matrix >= BATCH_COUNT || row >= m || column >= N) return;

  a += matrix * m * K + (TRANSPOSE_A ? row : row * K);
  b += matrix * N * K + (TRANSPOSE_B ? column * K : column);
  constexpr int unroll = UNROLL;
  float sum = 0.0f;
#pragma unroll unroll
  for (i64 k = 0; k < K; ++k) {
    sum = fmaf(to_float(a[TRANSPOSE_A ? k * m : k]), to_float(b[TRANSPOSE_B ? k : k * N]), sum);
  }
  const float scale = finish.scale();
  const i64 output = (matrix * m + row) * N + column;
  c[output] = from_float<OUT_DTYPE>(finish.at(output, sum, finish.offset(column), scale));
}
