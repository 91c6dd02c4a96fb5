// The block, layer by layer in f64. Hidden values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"
