// Hints on how long L2 should keep what a load brings in (sm_80 and later).
#pragma once

struct L2Policy {
  unsigned long long bits;

  /// Data that is `ReadOnce` leaves first, and so pushes out little else.
  template <bool ReadOnce>
  __device__ static L2Policy make() {
    L2Policy policy;
    if constexpr (ReadOnce) {
      asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy.bits));
    } else {
      asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy.bits));
    }
    return policy;
  }
};
