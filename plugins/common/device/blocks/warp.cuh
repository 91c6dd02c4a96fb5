// The instructions that the fused blocks need besides those of mma.cuh (sm_80 and later).
#pragma once

#include "common/device/async_copy.cuh"
#include "common/device/mma.cuh"

/// Lane l points at row l % 8 of matrix l / 8. A row is 16 bytes.
__device__ __forceinline__ void load_matrices(unsigned (&words)[4], const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ __forceinline__ void load_matrices(unsigned (&words)[2], const char* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(words[0]), "=r"(words[1])
               : "r"(shared_address(row))
               : "memory");
}

/// `multiply_add` over 8 terms in place of 16.
template <class Element>
__device__ __forceinline__ void multiply_add_half(float (&sums)[4], const unsigned (&a)[2], unsigned b) {
#define HALF_MMA(types)                                            \
  asm("mma.sync.aligned.m16n8k8.row.col.f32." types                \
      ".f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"   \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) \
      : "r"(a[0]), "r"(a[1]), "r"(b))
  if constexpr (is_same<Element, f16>) HALF_MMA("f16.f16");
  if constexpr (is_same<Element, bf16>) HALF_MMA("bf16.bf16");
#undef HALF_MMA
}

/// Within 2^-11 of its value.
__device__ __forceinline__ float rough_tanh(float x) {
  asm("tanh.approx.f32 %0, %0;" : "+f"(x));
  return x;
}
