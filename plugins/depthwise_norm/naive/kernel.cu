// One launch for the filter, and one for the norm.
#include "common/device/blocks/naive.cuh"
