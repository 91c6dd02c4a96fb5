// TMA loads from a buffer of two axes. The instruction must name as many as the map has.
#pragma once

#include "common/device/barrier.cuh"

/// As TensorMap in tma.cuh.
struct alignas(64) MatrixMap {
  unsigned long long opaque[16];

  __device__ void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

  template <bool Multicast>
  __device__ void load(SharedAddress to, int row, int column, Barrier landed, unsigned short blocks) const {
#define MATRIX_LOAD(option, operand)                                                                \
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" option \
               " [%0], [%1, {%2, %3}], [%4]" operand ";" ::"r"(to),                                 \
               "l"(this), "r"(column), "r"(row), "r"(landed.address), "h"(blocks)                   \
               : "memory")
    if constexpr (Multicast) MATRIX_LOAD(".multicast::cluster", ", %5");
    if constexpr (!Multicast) MATRIX_LOAD("", "");
#undef MATRIX_LOAD
  }
};
