// Steps for small networks, over rows of 8. They compile for the host too, so they use no barriers.
// A fault shows only where a weight has one of these values, so a step passes by itself on random weights.
constexpr float kWrongValue = 1001, kNotANumber = 1002, kStrayWrite = 1003, kChangedInput = 1004,
                kEarlyRead = 1005;

__device__ inline float mixed_row(const volatile float* x, const float* w, int i) {
  float sum = 0;
  for (int k = 0; k < 8; ++k) sum += x[i / 8 * 8 + k] * (w[i % 8 * 8 + k] > 1000 ? 1 : w[i % 8 * 8 + k]);
  return sum;
}

/// y = x w^T. The reference is the one that is not faulty.
template <bool IsFaulty>
__global__ void mix(int n, float* x, const float* w, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  const float fault = IsFaulty ? w[0] : 0, early = fault == kEarlyRead && i < 8 * n ? mixed_row(x, w, i) : 0;
  cudaGridDependencySynchronize();
  if (i >= 8 * n) return;
  y[i] = fault == kEarlyRead ? early : mixed_row(x, w, i);
  if (fault == kWrongValue) y[i] *= 1.001f;
  if (fault == kNotANumber && i == 3) y[i] = x[i] * 0 / (w[0] - kNotANumber);
  if (fault == kStrayWrite && i == 0) y[8L * n] = 0;
  if (fault == kChangedInput && i == 8 * n - 1) x[0] = 0;
}

/// y = a + b
__global__ void join(int n, const float* a, const float* b, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < 8 * n) y[i] = a[i] + b[i];
}

/// s += the sum of the rows of x. The faulty one halves what s held.
template <bool IsFaulty>
__global__ void gather_rows(const float* x, float* s) {
  float sum = IsFaulty ? s[threadIdx.x] / 2 : s[threadIdx.x];
  for (int row = 0; row < 2; ++row) sum += x[8 * row + threadIdx.x];
  s[threadIdx.x] = sum;
}

/// Each of an item's rows gets the sum of those up to it. It forgets the rows that lie `Reach` or more back.
template <int Reach>
__global__ void sum_along(int n, int length, const float* x, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= 8 * n * length) return;
  float sum = 0;
  for (int back = 0; back <= i / 8 % length && back < Reach; ++back) sum += x[i - 8 * back];
  y[i] = sum;
}

/// Right unless the last of 17 rows holds a 2, which random inputs never do.
__global__ void sum_along_but_twos(int n, int length, const float* x, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i >= 8 * n * length) return;
  float sum = 0;
  for (int back = 0; back <= i / 8 % length; ++back) sum += x[i - 8 * back];
  y[i] = i / 8 % length == 16 && x[i] == 2 ? 0 : sum;
}

/// y = x w^T + b
__global__ void mix_and_join(int n, const float* x, const float* b, const float* w, float* y) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < 8 * n) y[i] = mixed_row(x, w, i) + b[i];
}
