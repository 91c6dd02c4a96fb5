// y = a * x + y. Each thread takes ITEMS elements, a block apart, so that a warp's loads stay together.
template <int ITEMS>
__global__ void saxpy(int n, float a, const float* x, float* y) {
  const int first = blockIdx.x * BLOCK * ITEMS + threadIdx.x;
  float result[ITEMS];
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const int i = first + item * BLOCK;
    if (i < n) result[item] = a * x[i] + y[i];
  }
#pragma unroll
  for (int item = 0; item < ITEMS; ++item) {
    const int i = first + item * BLOCK;
    if (i < n) y[i] = result[item];
  }
}

__global__ void saxpy_plain(int n, float a, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i] + y[i];
}
