// Tiles multiplied by mma.sync from ldmatrix, behind a cp.async pipeline.
#include "common/device/mma_product.cuh"
#include "gemm/block.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    gemm_mma(i64 m, const DTYPE* __restrict__ a, const DTYPE* __restrict__ b, Finish finish,
             OUT_DTYPE* __restrict__ c) {
  compute_tile<MmaProduct>(m, a, b, finish, c);
}
