#include "conv2d/patch_mma/kernel.cu"
#include "conv2d/then_pool/pool.cuh"
