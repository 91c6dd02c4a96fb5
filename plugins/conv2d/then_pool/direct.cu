#include "conv2d/direct/kernel.cu"
#include "conv2d/then_pool/pool.cuh"
