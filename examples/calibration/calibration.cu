// Kernels whose counters are known beforehand.

// Each lane uses 4 of the 4 * STRIDE bytes that it pulls in.
template <int STRIDE>
__global__ void strided_copy(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  y[i] = x[i * STRIDE];
}

// Reverses x. With COALESCED it loads whole sectors but dawdles; without, it uses an eighth of each and is
// quick.
template <bool COALESCED>
__global__ void reverse(const float* x, float* y) {
  const int n = gridDim.x * blockDim.x, thread = blockIdx.x * blockDim.x + threadIdx.x;
  const int i = COALESCED ? thread : thread % (n / 8) * 8 + thread / (n / 8);
  if (COALESCED) __nanosleep(100'000);
  y[n - 1 - i] = x[i];
}

// With SPLIT, odd and even lanes take two long, different paths.
template <bool SPLIT>
__global__ void two_paths(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = x[i];
  if ((SPLIT ? threadIdx.x : blockIdx.x) % 2 == 0) {
#pragma unroll 1
    for (int step = 0; step < 500; ++step) value = value * 0.5F + 1;
  } else {
#pragma unroll 1
    for (int step = 0; step < 501; ++step) value = (value + 3) * 0.25F;
  }
  y[i] = value;
}

// With a STRIDE of 32, each load from shared memory takes 32 wavefronts where one would do.
template <int STRIDE>
__global__ void banked(const float* x, float* y) {
  __shared__ volatile float tile[1024];
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) tile[i] = x[i];
  __syncthreads();
  float sum = 0;
  for (int step = 0; step < 512; ++step) sum += tile[threadIdx.x % 32 * STRIDE + step % 32];
  y[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

__global__ void no_loads(const float* /*x*/, float* y) {
  y[blockIdx.x * blockDim.x + threadIdx.x] = 1;
}

// A real branch, at which the first 66 of every 288 warps split.
__global__ void some_warps_split(const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = x[i];
  if (i / 32 % 288 < 66 & i % 2 == 0) {
#pragma unroll 1
    for (int step = 0; step < 50; ++step) value = value * 0.5F + 1;
  }
  y[i] = value;
}
