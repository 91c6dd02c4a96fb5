// One element at a time, for any size and alignment.
#include "norm/normalise.cuh"

__global__ void __launch_bounds__(THREADS)
    norm_portable(i64 rows, const DTYPE* x, const DTYPE* __restrict__ scale, const DTYPE* __restrict__ bias,
                  DTYPE* y) {
  normalise<unsigned long long, /*Holds=*/false>(rows, x, scale, bias, y, [] {});
}
