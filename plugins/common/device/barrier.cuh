// Hopper's barriers: those in shared memory, the named ones of a block, and a cluster's.
#pragma once

#include "common/device/async_copy.cuh"

/// The same place in another block of the cluster.
__device__ __forceinline__ SharedAddress in_block(unsigned block, SharedAddress address) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(block));
  return address;
}

/// An mbarrier. A phase ends when all arrivals, and all the bytes that they announced, are in.
struct Barrier {
  SharedAddress address;

  __device__ void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }

  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }

  /// Arrives at this barrier in any block of the cluster.
  __device__ void arrive_in(unsigned block) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(in_block(block, address)) : "memory");
  }

  /// Writes 16 bytes to a block of the cluster. They count at this barrier there.
  __device__ void send(unsigned block, SharedAddress to, float4 values) const {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, [%5];" ::
            "r"(in_block(block, to)),
        "f"(values.x), "f"(values.y), "f"(values.z), "f"(values.w), "r"(in_block(block, address))
        : "memory");
  }

  /// Waits for the end of the phase of this parity. Each try sleeps a while; a pipeline that is stuck traps
  /// rather than hang the GPU. The loop is in PTX because a trap in C++ makes ptxas serialise wgmma.
  /// `FromCluster` is for what other blocks `send`.
  template <bool FromCluster = false>
  __device__ void wait(unsigned parity) const {
#define BARRIER_WAIT(scope)                            \
  asm volatile(                                        \
      "{ .reg .pred done, patient; .reg .b32 tries;\n" \
      "  mov.b32 tries, 0;\n"                          \
      "again:\n"                                       \
      "  mbarrier.try_wait.parity.acquire." scope      \
      ".shared::cta.b64 done, [%0], %1;\n"             \
      "  @done bra finished;\n"                        \
      "  add.u32 tries, tries, 1;\n"                   \
      "  setp.lt.u32 patient, tries, 0x1000000;\n"     \
      "  @patient bra again;\n"                        \
      "  trap;\n"                                      \
      "finished: }" ::"r"(address),                    \
      "r"(parity)                                      \
      : "memory")
    if constexpr (FromCluster) BARRIER_WAIT("cluster");
    if constexpr (!FromCluster) BARRIER_WAIT("cta");
#undef BARRIER_WAIT
  }
};

/// Named barriers are numbered from 1. `Threads` counts those that arrive and those that wait.
template <int Threads>
__device__ __forceinline__ void wait_at_named_barrier(int name) {
  asm volatile("bar.sync %0, %1;" ::"r"(name), "n"(Threads) : "memory");
}

template <int Threads>
__device__ __forceinline__ void pass_named_barrier(int name) {
  asm volatile("bar.arrive %0, %1;" ::"r"(name), "n"(Threads) : "memory");
}

/// The two halves of `sync_cluster`, with room for work between them.
__device__ __forceinline__ void arrive_in_cluster() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ __forceinline__ void wait_for_cluster() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

/// Between blocks it orders no ordinary memory access, and so does not wait for earlier stores.
template <int ClusterSize>
__device__ __forceinline__ void sync_cluster() {
  if constexpr (ClusterSize == 1) {
    __syncthreads();
  } else {
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
  }
}

/// Makes new barriers visible to the cluster and to TMA. A `sync_cluster` must follow.
__device__ __forceinline__ void publish_barriers() {
  asm volatile("fence.mbarrier_init.release.cluster; fence.proxy.async.shared::cta;" ::: "memory");
}
