// The two layers in f64. The sums of the patches are kept as f32, but rounded as `dtype` would be.
#include "../common/device/blocks/reference.cuh"
