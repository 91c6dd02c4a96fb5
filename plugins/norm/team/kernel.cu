// In packets, and from registers if a set fits those of its team.
#include "common/device/overlap.cuh"
#include "norm/normalise.cuh"

__global__ void __launch_bounds__(THREADS)
    norm_team(i64 rows, const DTYPE* x, const DTYPE* __restrict__ scale, const DTYPE* __restrict__ bias,
              DTYPE* y) {
  normalise<unsigned, HOLDS>(rows, x, scale, bias, y, [] { wait_for_previous_kernel(); });
}
