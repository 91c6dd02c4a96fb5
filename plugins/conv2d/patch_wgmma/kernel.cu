// Patches multiplied by wgmma.
#include "conv2d/patch/product.cuh"
#include "conv2d/patch/wgmma.cuh"
