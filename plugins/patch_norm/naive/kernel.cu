// One launch for the patches, and one for the norm.
#include "common/device/blocks/naive.cuh"
