// A thread for each strip of windows and packet of channels.
#include "common/device/overlap.cuh"
#include "pool/strip.cuh"

__global__ void __launch_bounds__(THREADS) pool_window(i64 batch, const DTYPE* x, DTYPE* y) {
  const unsigned task = blockIdx.x * THREADS + threadIdx.x;
  wait_for_previous_kernel();
  if (task < task_count(batch)) pool_strip(task, x, y);
}
