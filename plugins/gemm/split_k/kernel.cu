// For few tiles and a long k: PARTS blocks take each tile, and a second launch adds up their sums.
#if ON_TENSOR_CORES
#include "common/device/mma_product.cuh"
using Product = MmaProduct;
#else
#include "common/device/simt_product.cuh"
using Product = SimtProduct;
#endif
#include "gemm/add_parts.cuh"
#include "gemm/block.cuh"

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    gemm_split_k(i64 m, const DTYPE* __restrict__ a, const DTYPE* __restrict__ b, Finish finish,
                 float* __restrict__ parts) {
  compute_tile<Product, PARTS>(m, a, b, finish, parts);
}
