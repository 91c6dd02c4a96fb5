// wgmma on copies of the operands that it cannot read in place.
#include "gemm/hopper/product.cuh"
#include "gemm/hopper/repack.cuh"
