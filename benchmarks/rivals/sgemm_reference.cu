// C[m, n] = A[m, k] * B[k, n], with one thread for each element and sums in f64.
extern "C" __global__ void sgemm_reference(int n, int k, const float* a, const float* b, float* c) {
  const int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  double sum = 0;
  for (int step = 0; step < k; ++step) sum += static_cast<double>(a[row * k + step]) * b[step * n + column];
  c[row * n + column] = static_cast<float>(sum);
}
