// What device code can use of <cuda.h>. The real one needs the host's C library.
#pragma once

#include <tilesmith/std/cstdint.cuh>

#define CUDA_VERSION CUDART_VERSION

using cuuint32_t = uint32_t;
using cuuint64_t = uint64_t;
using CUdeviceptr = unsigned long long;

struct alignas(CUDA_VERSION >= 13000 ? 128 : 64) CUtensorMap_st {
  cuuint64_t opaque[16];
};
using CUtensorMap = CUtensorMap_st;
