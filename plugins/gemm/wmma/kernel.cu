// Tiles multiplied on tensor cores, behind a cp.async pipeline.
#include "common/device/wmma_product.cuh"
#include "gemm/block.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    gemm_wmma(i64 m, const DTYPE* __restrict__ a, const DTYPE* __restrict__ b, Finish finish,
              OUT_DTYPE* __restrict__ c) {
  compute_tile<WmmaProduct>(m, a, b, finish, c);
}
