// Tiles in shared memory and registers, multiplied in f32.
#include "common/device/simt_product.cuh"
#include "gemm/block.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    gemm_tiled(i64 m, const DTYPE* __restrict__ a, const DTYPE* __restrict__ b, Finish finish,
               OUT_DTYPE* __restrict__ c) {
  compute_tile<SimtProduct>(m, a, b, finish, c);
}
