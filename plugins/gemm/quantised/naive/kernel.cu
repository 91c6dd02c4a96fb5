// One thread for THREAD_M elements of a column of C. It reads the weights as the caller stores them.
#include "gemm/quantised/finish.cuh"
#include "gemm/quantised/stored.cuh"

__global__ void __launch_bounds__(THREADS)
    quantised_naive(i64 m, const DTYPE* __restrict__ a, const void* codes, const DTYPE* scales,
                    const void* zeros, const int* g_idx, Finish::Argument epilogue,
                    OUT_DTYPE* __restrict__ c) {
  const Stored b{codes, scales, zeros, g_idx};
  constexpr i64 tiles_n = ceil_div<i64>(N, BLOCK_X);
  const i64 block = folded_block_index(), first_row = (block / tiles_n * BLOCK_Y + threadIdx.y) * THREAD_M;
  const int column = block % tiles_n * BLOCK_X + threadIdx.x;
  if (first_row >= m || column >= N) return;

  // The terms of a run have one scale.
  constexpr int run = HAS_G_IDX ? 1 : smaller(GROUP_SIZE, K), unroll = UNROLL;
  const int rows = smaller<i64>(m - first_row, THREAD_M);
  float sums[THREAD_M] = {};
#pragma unroll 1
  for (int first = 0; first < K; first += run) {
    const int group = b.group_of(first), end = smaller(first + run, K);
    const float scale = to_float(b.scale(group, column)), zero = b.zero(group, column);
#pragma unroll unroll
    for (int term = first; term < end; ++term) {
      const float weight = (static_cast<float>(b.code(term, column)) - zero) * scale;
#pragma unroll
      for (int i = 0; i < THREAD_M; ++i) {
        if (i < rows) sums[i] = fmaf(to_float(a[(first_row + i) * K + term]), weight, sums[i]);
      }
    }
  }
  const Finish finish = epilogue;
#pragma unroll
  for (int i = 0; i < THREAD_M; ++i) {
    const i64 output = (first_row + i) * N + column;
    if (i < rows) c[output] = from_float<OUT_DTYPE>(finish.at(output, sums[i], finish.offset(column)));
  }
}
