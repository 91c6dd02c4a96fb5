#include "conv2d/patch_wgmma/kernel.cu"
#include "conv2d/then_pool/pool.cuh"
