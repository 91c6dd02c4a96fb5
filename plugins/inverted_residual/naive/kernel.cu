// One launch for each layer of the block.
#include "common/device/blocks/naive.cuh"
