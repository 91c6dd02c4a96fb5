// What the tuned kernels share. plain.cu explains the names, and has their references.
#pragma once

#include <cuda_fp16.h>

#include "sizes.hpp"

constexpr int kWarp = 32;
static_assert(kHidden == 4 * kWarp, "a lane takes four hidden units");

/// Four neighbours that move in one load or store.
template <class T>
struct alignas(4 * sizeof(T)) Quad {
  T at[4];

  __device__ float operator[](int i) const { return at[i]; }
};

template <class T>
__device__ Quad<T> load_quad(const T* from) {
  return *reinterpret_cast<const Quad<T>*>(from);
}

template <class T>
__device__ void store_quad(T* to, const float (&values)[4]) {
  *reinterpret_cast<Quad<T>*>(to) = {{T(values[0]), T(values[1]), T(values[2]), T(values[3])}};
}

/// A launch starts while the one before it runs, and waits here. It then lets the next one start.
__device__ inline void take_turn() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}
