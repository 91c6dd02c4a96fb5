// One output at a time, for any size and alignment.
#include "pool/strip.cuh"

__global__ void __launch_bounds__(THREADS) pool_portable(i64 batch, const DTYPE* x, DTYPE* y) {
  for_each_in_grid(task_count(batch), [&](i64 task) { pool_strip(task, x, y); });
}
