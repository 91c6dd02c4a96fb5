// For a launch with `overlap`, which may start while the stream's previous kernel still runs.
// TILESMITH_ANY_ARCH: code without the wait is never launched that way.
#pragma once

/// For a kernel that does not overlap the one before it, but lets the next one set up meanwhile.
__device__ __forceinline__ void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Every thread calls this before it touches global memory. It also lets the next kernel start to set up.
/// No pointer may be both const and __restrict__: the compiler could move its loads above the wait.
__device__ __forceinline__ void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}
