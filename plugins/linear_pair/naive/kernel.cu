// One launch for each layer.
#include "common/device/blocks/naive.cuh"
