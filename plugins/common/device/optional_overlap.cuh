// For a kernel that overlaps the one before it only if its layer has OVERLAP.
#pragma once

#include "common/device/async_copy.cuh"
#include "common/device/numeric.cuh"
#include "common/device/overlap.cuh"

/// A pointer to anything but weights. With __restrict__, the compiler could move its loads above the wait.
#if OVERLAP
template <class Element>
using Unaliased = Element*;
#else
template <class Element>
using Unaliased = Element* __restrict__;
#endif

__device__ __forceinline__ void wait_if_overlapping() {
  if constexpr (OVERLAP) wait_for_previous_kernel();
}

/// Shares among `threads` the requests that bring weights into L2.
__device__ __forceinline__ void prefetch_weights(const void* weights, i64 bytes, i64 thread, i64 threads) {
  for (i64 at = thread * 128; at < bytes; at += threads * 128)
    prefetch_to_l2(static_cast<const char*>(weights) + at);
}

/// The grid's blocks of `Threads` ask for the first weights while they wait.
template <int Threads>
__device__ __forceinline__ void wait_if_overlapping(const void* weights, i64 bytes) {
  constexpr i64 most_bytes = 8 << 20;  // More could push the previous kernel's outputs out of L2.
  if constexpr (OVERLAP) {
    prefetch_weights(weights, smaller(bytes, most_bytes), i64{blockIdx.x} * Threads + threadIdx.x,
                     i64{gridDim.x} * Threads);
    wait_for_previous_kernel();
  }
}
