// For one row of A or very few, at the speed of memory, in f32 multiply-adds. A block's threads lie side by
// side along BLOCK_N rows of B, so that memory is read in long runs.
#include "common/device/optional_overlap.cuh"
#include "gemm/finish.cuh"

constexpr int threads = 32 * WARPS, lane_terms = 16 / sizeof(DTYPE), step_terms = threads * lane_terms;
constexpr int outputs = BLOCK_M * BLOCK_N;
static_assert(outputs <= threads, "a thread finishes each output");

using Terms = Packet<DTYPE, lane_terms>;

/// All of a turn's loads start before its first product. Rows past the end repeat the last, and their sums
/// are dropped.
__device__ __forceinline__ void take_turn(float (&sums)[outputs], const DTYPE* a, int last_a, const DTYPE* b,
                                          int last_b, int term) {
  Terms from_a[STEPS][BLOCK_M] = {}, from_b[STEPS][BLOCK_N] = {};
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const int k = term + step * step_terms;
    if (K % (STEPS * step_terms) != 0 && k >= K) continue;
#pragma unroll
    for (int j = 0; j < BLOCK_N; ++j)
      from_b[step][j] = same_bits<Terms>(load_once<false>(b + i64{smaller(j, last_b)} * K + k));
#pragma unroll
    for (int i = 0; i < BLOCK_M; ++i)
      from_a[step][i] = load_packet<lane_terms>(a + i64{smaller(i, last_a)} * K + k);
  }
#pragma unroll
  for (int k = 0; k < STEPS * lane_terms; ++k) {
    const auto factor = [k](const Terms& terms) { return to_float(terms.at[k % lane_terms]); };
#pragma unroll
    for (int i = 0; i < outputs; ++i)
      sums[i] = fmaf(factor(from_a[k / lane_terms][i / BLOCK_N]), factor(from_b[k / lane_terms][i % BLOCK_N]),
                     sums[i]);
  }
}

/// Thread i gets the block's total of sums[i].
__device__ __forceinline__ float add_across_block(float (&sums)[outputs]) {
  __shared__ float shared[WARPS][outputs];
#pragma unroll
  for (int i = 0; i < outputs; ++i) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2) sums[i] += __shfl_xor_sync(~0U, sums[i], distance);
    if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32][i] = sums[i];
  }
  __syncthreads();
  float total = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; ++warp) total += shared[warp][threadIdx.x % outputs];
  return total;
}

__global__ void __launch_bounds__(threads, 1)
    gemm_gemv(i64 m, const DTYPE* a, const DTYPE* b, Finish finish, OUT_DTYPE* c) {
  const i64 matrix = blockIdx.z, first_row = i64{blockIdx.y} * BLOCK_M;
  const int first_column = blockIdx.x * BLOCK_N;
  const int last_a = smaller<i64>(m - first_row, BLOCK_M) - 1,
            last_b = N % BLOCK_N == 0 ? BLOCK_N - 1 : N - first_column - 1;
  const int row = threadIdx.x / BLOCK_N, column = threadIdx.x % BLOCK_N;
  a += (matrix * m + first_row) * K;
  b += (matrix * N + first_column) * K;
  if constexpr (OVERLAP && B_IS_WEIGHTS)
    prefetch_weights(b, i64{smaller(last_b + 1, BLOCK_N)} * K * sizeof(DTYPE), threadIdx.x, threads);
  wait_for_previous_kernel();
  const float scale = finish.scale(), offset = finish.offset(first_column + smaller(column, last_b));

  float sums[outputs] = {};
#pragma unroll 1
  for (int term = 0; term < K; term += STEPS * step_terms)
    take_turn(sums, a, last_a, b, last_b, term + threadIdx.x * lane_terms);

  const float sum = add_across_block(sums);
  const i64 output = (matrix * m + first_row + row) * N + first_column + column;
  if (row <= last_a && column <= last_b)
    c[output] = from_float<OUT_DTYPE>(finish.at(output, sum, offset, scale));
}
