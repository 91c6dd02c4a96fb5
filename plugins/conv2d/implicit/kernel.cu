// Implicit GEMM in f32 multiply-adds: for many channels, small images or large strides.
#include "common/device/simt_product.cuh"
#include "conv2d/implicit_gemm.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_implicit(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
                    const OUT_DTYPE* __restrict__ bias, OUT_DTYPE* __restrict__ y) {
  compute_tile<SimtProduct>(batch, x, w, bias, y);
}
