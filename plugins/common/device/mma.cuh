// A warp's mma.sync (sm_80 and later), on 16 rows by 8 columns over 32 bytes of terms.
//
// With g = lane / 4 and q = lane % 4, a lane has word q of each 16-byte half of the terms:
//   a[0], a[2]  of row g, and a[1], a[3] of row g + 8
//   b[0], b[1]  of column g
// Its sums are those of rows g and g + 8, in columns 2q and 2q + 1.
#pragma once

#include "common/device/async_copy.cuh"
#include "common/device/numeric.cuh"
#include "common/device/tf32_pair.cuh"

#define MMA_OF_TYPE(types)                                                                                  \
  asm("mma.sync.aligned.m16n8" types ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                          \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

__device__ __forceinline__ unsigned widen_pair(unsigned short pair) {
#if __CUDA_ARCH__ >= 890  // TILESMITH_ANY_ARCH: both give the same bits.
  unsigned wide;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(wide) : "h"(pair));
  return wide;
#else
  return widen_pair_by_bits(pair);
#endif
}

/// Four blocks of 8 rows by 16 bytes. Lane i gives the address of row i % 8 of block i / 8.
__device__ __forceinline__ void load_fragment(unsigned (&to)[4], SharedAddress line) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(line)
               : "memory");
}

/// Left alone, the tensor core would truncate a tf32 factor.
template <class Element>
__device__ __forceinline__ unsigned rounded_factor(unsigned word) {
  if constexpr (is_same<Element, tf32>)
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
  return word;
}

template <class Element>
__device__ __forceinline__ void multiply_add(float (&sums)[4], const unsigned (&a)[4],
                                             const unsigned (&b)[2]) {
  if constexpr (is_same<Element, f16>) {
    MMA_OF_TYPE("k16.row.col.f32.f16.f16");
  } else if constexpr (is_same<Element, bf16>) {
    MMA_OF_TYPE("k16.row.col.f32.bf16.bf16");
  } else if constexpr (is_same<Element, tf32>) {
    MMA_OF_TYPE("k8.row.col.f32.tf32.tf32");
  } else {
    // Widened, e4m3 runs on any of these GPUs. Both operands list the terms in the same new order.
    static_assert(is_same<Element, e4m3>, "tensor cores have no true f32");
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const unsigned top = a[2 * half], bottom = a[2 * half + 1];
      multiply_add<f16>(
          sums, {widen_pair(top), widen_pair(bottom), widen_pair(top >> 16), widen_pair(bottom >> 16)},
          {widen_pair(b[half]), widen_pair(b[half] >> 16)});
    }
  }
}

/// For factors of f32.
__device__ __forceinline__ void multiply_add(float (&sums)[4], const tf32_pair::Pairs<4>& a,
                                             const tf32_pair::Pairs<2>& b) {
  float fresh[4] = {};
  multiply_add<tf32>(fresh, a.low, b.high);
  multiply_add<tf32>(fresh, a.high, b.low);
  multiply_add<tf32>(fresh, a.high, b.high);
#pragma unroll
  for (int i = 0; i < 4; ++i) tf32_pair::add_fresh(sums[i], fresh[i]);
}
