// wgmma as the instruction of multiply.cuh. It reads the weights once for four warps.
#pragma once

#include "common/device/wgmma.cuh"
#include "conv2d/patch/multiply.cuh"

struct Wgmma {
  __device__ static void publish_weights() { publish_shared_writes(); }

  template <int Count>
  __device__ __forceinline__ static void begin(float (&sums)[Count]) {
    pin(sums);
    begin_wgmma_group();
  }

  /// `offset` leads to the step's terms in the first of these columns.
  template <int Count>
  __device__ __forceinline__ static void multiply(float (&sums)[Count], const Fragment& patches, int offset,
                                                  bool adds) {
    start_wgmma<DTYPE>(sums, patches, (k_major_descriptor(shared_address(shared_memory())) + offset).bits(),
                       adds);
  }

  /// Meanwhile the other warpgroups keep the tensor cores busy.
  template <int Count>
  __device__ __forceinline__ static void end(float (&sums)[Count]) {
    end_wgmma_group();
    wait_for_wgmma_groups<0>();
    pin(sums);
  }
};
