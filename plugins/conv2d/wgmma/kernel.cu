// 1 x 1 filters, on images that TMA reads in place.
constexpr bool is_unfolded = false;
#include "conv2d/product/product.cuh"
