// A run of packed weights as one bulk copy (sm_90 and later).
#pragma once

#include "common/device/tma.cuh"

__device__ __forceinline__ void load_run(SharedAddress to, const char* run, Barrier landed) {
  if constexpr (EVICT_B) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, "
        "[%3], %4;" ::"r"(to),
        "l"(run), "n"(RUN_BYTES), "r"(landed.address), "l"(evict_first_policy())
        : "memory");
  } else {
    load_bulk(to, run, RUN_BYTES, landed);
  }
}
