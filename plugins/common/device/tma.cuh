// Copies of boxes between global and shared memory by the tensor memory accelerator. One thread starts a
// copy. A load gives zeros outside the tensor, and a store skips what lies there.
#pragma once

#include "common/device/barrier.cuh"

/// A `tensor_map` argument over two to four axes. It must be a `const __grid_constant__` parameter.
struct alignas(64) TensorMap {
  unsigned long long opaque[16];

  /// Where a box begins, innermost axis first.
  struct Corner {
    int x, y, z, w;
  };

  __device__ void prefetch() const { asm volatile("prefetch.tensormap [%0];" ::"l"(this) : "memory"); }

  /// With `Multicast`, the box lands in each block of the cluster that has a bit in `blocks`, and counts at
  /// each one's barrier. `Axes` must be as many as the map has.
  template <int Axes, bool Multicast = false, bool ReadOnce = false>
  __device__ void load(SharedAddress to, Corner from, Barrier landed, unsigned short blocks = 0) const {
#define TMA_LOAD(axes, corner, options, operands)                                                            \
  asm volatile("cp.async.bulk.tensor." #axes "d.shared::cluster.global.mbarrier::complete_tx::bytes" options \
               " [%0], [%1, {" corner "}], [%6]" operands ";" ::"r"(to),                                     \
               "l"(this), "r"(from.x), "r"(from.y), "r"(from.z), "r"(from.w), "r"(landed.address),           \
               "h"(blocks), "l"(ReadOnce ? evict_first_policy() : 0)                                         \
               : "memory")
#define TMA_LOAD_IF(options, operands, condition)                                       \
  if constexpr (Axes == 2 && (condition)) TMA_LOAD(2, "%2, %3", options, operands);     \
  if constexpr (Axes == 3 && (condition)) TMA_LOAD(3, "%2, %3, %4", options, operands); \
  if constexpr (Axes == 4 && (condition)) TMA_LOAD(4, "%2, %3, %4, %5", options, operands)
    TMA_LOAD_IF(".multicast::cluster.L2::cache_hint", ", %7, %8", Multicast && ReadOnce);
    TMA_LOAD_IF(".multicast::cluster", ", %7", Multicast && !ReadOnce);
    TMA_LOAD_IF(".L2::cache_hint", ", %8", !Multicast && ReadOnce);
    TMA_LOAD_IF("", "", !Multicast && !ReadOnce);
#undef TMA_LOAD_IF
#undef TMA_LOAD
  }

  /// Asks L2 for a box of a map of three axes.
  __device__ void prefetch(Corner from) const {
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(this), "r"(from.x),
                 "r"(from.y), "r"(from.z)
                 : "memory");
  }

  /// To a map of three axes.
  __device__ void store(Corner to, SharedAddress from) const {
    asm volatile(
        "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];\n"
        "cp.async.bulk.commit_group;" ::"l"(this),
        "r"(to.x), "r"(to.y), "r"(to.z), "r"(from)
        : "memory");
  }
};

/// Copies a flat run, with no map to fetch first. Both addresses and the size are multiples of 16 bytes.
/// `Multicast` is as for a map.
template <bool Multicast = false>
__device__ __forceinline__ void load_bulk(SharedAddress to, const void* from, unsigned bytes, Barrier landed,
                                          unsigned short blocks = 0) {
#define BULK_LOAD(option, operand)                                                        \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes" option \
               " [%0], [%1], %2, [%3]" operand ";" ::"r"(to),                             \
               "l"(from), "r"(bytes), "r"(landed.address), "h"(blocks)                    \
               : "memory")
  if constexpr (Multicast) BULK_LOAD(".multicast::cluster", ", %4");
  if constexpr (!Multicast) BULK_LOAD("", "");
#undef BULK_LOAD
}

/// The same into L2.
__device__ __forceinline__ void prefetch_bulk(const void* from, unsigned bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
}

/// True in one lane of the warp. Unlike a test of the lane, it lets the compiler keep a copy's operands in
/// uniform registers, which makes starting it quicker.
__device__ __forceinline__ bool is_elected() {
  unsigned elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xFFFFFFFF; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
}

/// Waits until all but this thread's latest `Pending` stores have read their shared memory.
template <int Pending>
__device__ __forceinline__ void wait_for_store_reads() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

/// Makes this thread's writes to shared memory visible to TMA and wgmma.
__device__ __forceinline__ void publish_shared_writes() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Where TMA keeps a byte of a box whose rows are `RowBytes` long, and swizzled over that width.
template <int RowBytes>
__device__ constexpr SharedAddress swizzled(SharedAddress address) {
  return address ^ (address >> 3 & (RowBytes - 16));
}
