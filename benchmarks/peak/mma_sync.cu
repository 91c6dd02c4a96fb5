// The most that mma.sync can do: every warp multiplies fragments that stay in its registers. They hold random
// values, because zeros would draw less power and so run at a higher clock.
constexpr int chains = 8;

__device__ __forceinline__ void multiply_add(float (&sums)[4], uint4 a, uint4 b) {
#define MMA(shape)                                                                                          \
  asm volatile("mma.sync.aligned." shape " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                 \
               : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y))
  if (TERMS == 16) MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if (TERMS == 8) MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
}

extern "C" __global__ void peak(const uint4* fragments, float* out) {
  uint4 own[chains];
  for (int i = 0; i < chains; ++i) own[i] = fragments[32 * i + threadIdx.x % 32];
  float sums[chains][4] = {};
#pragma unroll 4
  for (int turn = 0; turn < PRODUCTS / chains; ++turn) {
#pragma unroll
    for (int i = 0; i < chains; ++i) multiply_add(sums[i], own[i / 4], own[4 + i % 4]);
  }
  float total = 0;
  for (const auto& chain : sums) total += chain[0] + chain[1] + chain[2] + chain[3];
  out[blockIdx.x * blockDim.x + threadIdx.x] = total;
}
