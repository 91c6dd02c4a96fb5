// What every candidate is checked against: one thread for each row, in f64, with no code of the kernel's.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

// x[rows, COLUMNS], weight[COLUMNS], y[rows, COLUMNS]
__global__ void rms_norm_reference(int rows, float eps, const T* x, const T* weight, T* y) {
  const long long row = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (row >= rows) return;

  double squares = 0;
  for (int column = 0; column < COLUMNS; ++column) {
    const double value = float(x[row * COLUMNS + column]);
    squares += value * value;
  }
  const double rms = sqrt(squares / COLUMNS + eps);
  for (int column = 0; column < COLUMNS; ++column) {
    const double value = float(x[row * COLUMNS + column]);
    y[row * COLUMNS + column] = T(value / rms * float(weight[column]));
  }
}
