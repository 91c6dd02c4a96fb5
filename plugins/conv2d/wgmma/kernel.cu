// 1 x 1 filters in NCHW. TMA reads each image in place, as a matrix of channels by pixels.
constexpr bool inputs_are_k_major = false;
#include "conv2d/product/product.cuh"
