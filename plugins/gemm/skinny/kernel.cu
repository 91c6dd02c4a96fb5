// For a few rows of A, at the speed of memory. A block takes BLOCK_N rows of B, and its warps take turns
// along k. Both operands go straight from global memory to mma.sync, with B as the side of 16 rows. A lane's
// 16 bytes hold other terms than mma.sync expects, but the same ones in both operands, which is all that a
// sum needs.
#include "common/device/mma.cuh"
#include "common/device/optional_overlap.cuh"
#include "gemm/finish.cuh"

constexpr int lane_terms = 16 / sizeof(DTYPE), step_terms = 4 * lane_terms, turn_terms = STEPS * step_terms;
constexpr int groups_m = BLOCK_M / 8, groups_n = BLOCK_N / 8;

/// In shared memory, each warp's sums are [BLOCK_M][pitch].
constexpr int pitch = BLOCK_N + 4;

using Words = Packet<unsigned, 4>;
using WarpSums = float[groups_n / 2][groups_m][4];

/// A lane's row in each group of 8. Rows past the end repeat the last, and their sums are dropped.
template <int Groups>
struct Rows {
  const DTYPE* at[Groups];

  __device__ Rows(const DTYPE* matrix, i64 first_row, i64 rows) {
#pragma unroll
    for (int i = 0; i < Groups; ++i)
      at[i] = matrix + smaller(first_row + 8 * i + threadIdx.x % 32 / 4, rows - 1) * K;
  }
};

/// The compiler splits each factor of f32 only once.
template <class Element>
__device__ __forceinline__ void multiply(float (&sums)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  if constexpr (is_same<Element, f32>) {
    multiply_add(sums, tf32_pair::split(a), tf32_pair::split(b));
  } else {
    multiply_add<Element>(sums, a, b);
  }
}

/// All of a turn's loads start before its first product.
__device__ __forceinline__ void take_turn(WarpSums& sums, const Rows<groups_m>& a, const Rows<groups_n>& b,
                                          int term) {
  Words from_a[STEPS][groups_m] = {}, from_b[STEPS][groups_n] = {};
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const int k = term + step * step_terms;
    if (K % turn_terms != 0 && k >= K) continue;
#pragma unroll
    for (int j = 0; j < groups_n; ++j) from_b[step][j] = same_bits<Words>(load_once<EVICT_B>(b.at[j] + k));
#pragma unroll
    for (int i = 0; i < groups_m; ++i)
      from_a[step][i] = same_bits<Words>(load_packet<lane_terms>(a.at[i] + k));
  }
#pragma unroll
  for (int half = 0; half < 2 * STEPS; ++half) {
    const auto word = [&](const Words& words, int i) {
      return rounded_factor<DTYPE>(words.at[half % 2 * 2 + i]);
    };
#pragma unroll
    for (int j = 0; j < groups_n / 2; ++j) {
      const Words &top = from_b[half / 2][2 * j], &bottom = from_b[half / 2][2 * j + 1];
#pragma unroll
      for (int i = 0; i < groups_m; ++i) {
        const Words& row = from_a[half / 2][i];
        multiply<DTYPE>(sums[j][i], {word(top, 0), word(bottom, 0), word(top, 1), word(bottom, 1)},
                        {word(row, 0), word(row, 1)});
      }
    }
  }
}

__device__ __forceinline__ void share_sums(const WarpSums& sums, float* shared) {
  float* const first =
      shared + (threadIdx.x / 32 * BLOCK_M + threadIdx.x % 4 * 2) * pitch + threadIdx.x % 32 / 4;
#pragma unroll
  for (int at = 0; at < groups_n * groups_m * 2; ++at) {
    const int j = at / 4 / groups_m, i = at / 4 % groups_m;
    first[(8 * i + at % 2) * pitch + 16 * j + at / 2 % 2 * 8] = sums[j][i][at % 4];
  }
  __syncthreads();
}

__global__ void __launch_bounds__(32 * WARPS, 1)
    gemm_skinny(i64 m, const DTYPE* a, const DTYPE* b, Finish finish, OUT_DTYPE* c) {
  // Blocks that read the same rows of B run together.
  const unsigned tiles_m = ceil_div(m, BLOCK_M), tiles_n = ceil_div(N, BLOCK_N);
  const i64 first_row = i64{blockIdx.x % tiles_m} * BLOCK_M,
            matrix = BATCH_COUNT > 1 ? blockIdx.x / tiles_m / tiles_n : 0;
  const int first_column = blockIdx.x / tiles_m % tiles_n * BLOCK_N, column = threadIdx.x % BLOCK_N;
  const Rows<groups_m> rows_a(a + matrix * m * K, first_row, m);
  const Rows<groups_n> rows_b(b + matrix * N * K, first_column, N);
  if constexpr (OVERLAP && B_IS_WEIGHTS) {
    prefetch_weights(b + (matrix * N + first_column) * K,
                     i64{smaller(N - first_column, BLOCK_N)} * K * sizeof(DTYPE), threadIdx.x, 32 * WARPS);
  }
  wait_for_previous_kernel();
  const float scale = finish.scale(), offset = finish.offset(smaller(first_column + column, N - 1));

  WarpSums sums = {};
#pragma unroll 1
  for (int term = threadIdx.x / 32 * turn_terms; term < K; term += WARPS * turn_terms)
    take_turn(sums, rows_a, rows_b, term + threadIdx.x % 4 * lane_terms);

  float* const shared = reinterpret_cast<float*>(shared_memory());
  share_sums(sums, shared);
  if (first_column + column >= N) return;
  for (int row = threadIdx.x / BLOCK_N; row < smaller<i64>(BLOCK_M, m - first_row);
       row += 32 * WARPS / BLOCK_N) {
    float sum = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) sum += shared[(warp * BLOCK_M + row) * pitch + column];
    if (is_same<DTYPE, f32> && tf32_pair::is_lost(sum)) {
      const DTYPE *left = a + (matrix * m + first_row + row) * K,
                  *right = b + (matrix * N + first_column + column) * K;
      sum = tf32_pair::plain_sum(0, K, [&](int k) { return float2{to_float(left[k]), to_float(right[k])}; });
    }
    const i64 output = (matrix * m + first_row + row) * N + first_column + column;
    c[output] = from_float<OUT_DTYPE>(finish.at(output, sum, offset, scale));
  }
}
