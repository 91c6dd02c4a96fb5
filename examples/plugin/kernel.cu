// RMS norm of each row: y[rows, COLUMNS] = x / sqrt(mean(x * x) + eps) * weight[COLUMNS], summed in f32.
// A block takes ROWS rows. THREADS threads share each row, and move it in packets of VECTOR elements of type
// T.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

static_assert(THREADS % 32 == 0, "a warp must not span two rows");
static_assert(COLUMNS % VECTOR == 0, "a row must be a whole number of packets");

constexpr int kWarps = THREADS / 32;
constexpr int kPackets = COLUMNS / VECTOR;

struct alignas(sizeof(T) * VECTOR) Packet {
  T values[VECTOR];
};

// Gives each thread the sum of `value` over its row. Every thread of the block must call it.
__device__ float sum_over_row(float value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(0xffffffff, value, distance);
  if (kWarps == 1) return value;

  __shared__ float warp_sums[ROWS][kWarps];
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.y][threadIdx.x / 32] = value;
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) sum += warp_sums[threadIdx.y][warp];
  return sum;
}

__global__ void __launch_bounds__(THREADS* ROWS)
    rms_norm(int rows, float eps, const T* __restrict__ x, const T* __restrict__ weight, T* __restrict__ y) {
  const long long row = static_cast<long long>(blockIdx.x) * ROWS + threadIdx.y;
  const bool inside = row < rows;  // Threads past the last row stay for the barrier.
  const Packet* xs = reinterpret_cast<const Packet*>(x) + row * kPackets;
  const Packet* weights = reinterpret_cast<const Packet*>(weight);
  Packet* ys = reinterpret_cast<Packet*>(y) + row * kPackets;

  float squares = 0;
  for (int p = threadIdx.x; inside && p < kPackets; p += THREADS) {
    const Packet in = xs[p];
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) squares += float(in.values[i]) * float(in.values[i]);
  }
  const float scale = rsqrtf(sum_over_row(squares) / COLUMNS + eps);

  // The row is read again, by now from the cache.
  for (int p = threadIdx.x; inside && p < kPackets; p += THREADS) {
    const Packet in = xs[p], gain = weights[p];
    Packet out;
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) out.values[i] = T(float(in.values[i]) * scale * float(gain.values[i]));
    ys[p] = out;
  }
}
