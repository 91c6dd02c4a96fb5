// C[m, n] = A[m, k] * B[k, n], with tiles in shared memory and ROWS x COLUMNS sums for each thread.
// The tiles must divide the sizes. It is C++11, which Kernel Tuner compiles by default.

constexpr int kThreads = THREADS_X * THREADS_Y;
constexpr int kTileM = THREADS_Y * ROWS;
constexpr int kTileN = THREADS_X * COLUMNS;

extern "C" __global__ void __launch_bounds__(kThreads)
    sgemm(int n, int k, const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c) {
  __shared__ float a_tile[kTileM][TILE_K + PAD];
  __shared__ float b_tile[TILE_K][kTileN];
  const int thread = threadIdx.y * THREADS_X + threadIdx.x;
  const int top = blockIdx.y * kTileM, left = blockIdx.x * kTileN;
  float sums[ROWS][COLUMNS] = {};

  for (int start = 0; start < k; start += TILE_K) {
#pragma unroll
    for (int first = 0; first < kTileM * TILE_K; first += kThreads) {
      const int row = (first + thread) / TILE_K, step = (first + thread) % TILE_K;
      if (row < kTileM) a_tile[row][step] = a[(top + row) * k + start + step];
    }
#pragma unroll
    for (int first = 0; first < TILE_K * kTileN; first += kThreads) {
      const int step = (first + thread) / kTileN, column = (first + thread) % kTileN;
      if (step < TILE_K) b_tile[step][column] = b[(start + step) * n + left + column];
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < TILE_K; ++step) {
#pragma unroll
      for (int i = 0; i < ROWS; ++i) {
#pragma unroll
        for (int j = 0; j < COLUMNS; ++j)
          sums[i][j] += a_tile[i * THREADS_Y + threadIdx.y][step] * b_tile[step][j * THREADS_X + threadIdx.x];
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < ROWS; ++i) {
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j)
      c[(top + i * THREADS_Y + threadIdx.y) * n + left + j * THREADS_X + threadIdx.x] = sums[i][j];
  }
}
