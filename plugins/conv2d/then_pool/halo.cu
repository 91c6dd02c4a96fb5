#include "conv2d/halo/kernel.cu"
#include "conv2d/then_pool/pool.cuh"
