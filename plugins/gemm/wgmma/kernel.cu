// wgmma on operands that TMA reads in place.
#include "gemm/hopper/product.cuh"
