// For few tiles and a long k: wgmma on PARTS of k, and a last launch that adds up their sums.
#include "gemm/add_parts.cuh"
#include "gemm/hopper/product.cuh"
#if REPACKS_A || REPACKS_B || PACKS_B
#include "gemm/hopper/repack.cuh"
#endif
