// C = activation(epilogue(scale_a * scale_b * A * B + bias)), in f64.
#include <cuda_fp8.h>

#include "../common/device/reference.cuh"

template <class In, class Bias, reference::Activation Kind, class Finish = const Bias*>
__global__ void gemm_reference(reference::Index m,
                               const In* a,           // [BATCH_COUNT, m, K], or [BATCH_COUNT, K, m]
                               const In* b,           // [BATCH_COUNT, K, N], or [BATCH_COUNT, N, K]
                               const float* scale_a,  // [1], or null
                               const float* scale_b,  // [1], or null
                               typename reference::Just<Finish>::Type bias,  // [N], null, or an Epilogue
                               float* c) {                                   // [BATCH_COUNT, m, N]
  using namespace reference;
  // A thread sums a few rows of one column at once, which keeps the largest products under a second or two.
  constexpr int band_rows = 8;
  const Index bands = (m + band_rows - 1) / band_rows;
  const double scale = scale_a ? widen(*scale_a) * widen(*scale_b) : 1.0;

  for (Index task = thread_index(); task < BATCH_COUNT * bands * N; task += thread_count()) {
    const Index column = task % N, first_row = task / N % bands * band_rows, matrix = task / N / bands;
    double sums[band_rows] = {};
    for (Index k = 0; k < K; ++k) {
      const double right = widen(b[matrix * K * N + (TRANSPOSE_B ? column * K + k : k * N + column)]);
      for (int i = 0; i < band_rows; ++i) {
        const Index row = first_row + i;
        if (row < m) sums[i] += widen(a[matrix * m * K + (TRANSPOSE_A ? k * m + row : row * K + k)]) * right;
      }
    }
    for (int i = 0; i < band_rows; ++i) {
      const Index row = first_row + i;
      const Place place{.output = (matrix * m + row) * N + column,
                        .row = matrix * m + row,
                        .channel = column,
                        .image_channel = matrix * N + column};
      if (row < m) c[place.output] = static_cast<float>(activate(Kind, finish(scale * sums[i], bias, place)));
    }
  }
}
