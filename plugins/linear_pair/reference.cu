// The two layers in f64. The hidden values are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"
