// Implicit GEMM by mma.sync from ldmatrix, behind a cp.async pipeline.
#include "common/device/mma_product.cuh"
#include "conv2d/implicit_gemm.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_mma(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
               const OUT_DTYPE* __restrict__ bias, OUT_DTYPE* __restrict__ y) {
  compute_tile<MmaProduct>(batch, x, w, bias, y);
}
