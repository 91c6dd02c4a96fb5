// Element types, their conversions, and integer helpers.
//
// A description's sizes and parameters reach the kernels as macros, so ALL_CAPS names are kept for those.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

using i64 = long long;
using f32 = float;
using f16 = __half;
using bf16 = __nv_bfloat16;

/// Stored like f32, but tensor cores read only 11 bits of it.
struct tf32 {
  float value;
};

template <bool Condition, class Then, class Else>
struct Select {
  using Type = Then;
};
template <class Then, class Else>
struct Select<false, Then, Else> {
  using Type = Else;
};

__device__ __forceinline__ float to_float(f32 x) {
  return x;
}
__device__ __forceinline__ float to_float(tf32 x) {
  return x.value;
}
__device__ __forceinline__ float to_float(f16 x) {
  return __half2float(x);
}
__device__ __forceinline__ float to_float(bf16 x) {
  return __bfloat162float(x);
}

/// Rounds to the nearest value of a type.
template <class Element>
__device__ Element from_float(float x);
template <>
__device__ __forceinline__ f32 from_float<f32>(float x) {
  return x;
}
template <>
__device__ __forceinline__ f16 from_float<f16>(float x) {
  return __float2half_rn(x);
}
template <>
__device__ __forceinline__ bf16 from_float<bf16>(float x) {
  return __float2bfloat16_rn(x);
}
template <>
__device__ __forceinline__ tf32 from_float<tf32>(float x) {
  // Ties go away from zero, as on the way into a tensor core. The carry would turn a NaN into a zero.
  return {x != x ? x : __uint_as_float((__float_as_uint(x) + 0x1000u) & ~0x1fffu)};
}

template <class Integer>
__device__ constexpr Integer smaller(Integer a, Integer b) {
  return a < b ? a : b;
}
template <class Integer>
__device__ constexpr Integer larger(Integer a, Integer b) {
  return a < b ? b : a;
}
template <class Integer>
__device__ constexpr Integer ceil_div(Integer a, int b) {
  return (a + b - 1) / b;
}
__device__ constexpr int round_up(int a, int b) {
  return ceil_div(a, b) * b;
}

/// Neighbouring elements that move in one instruction, or in several of 16 bytes.
template <class Element, int Count>
struct alignas(sizeof(Element) * Count < 16 ? sizeof(Element) * Count : 16) Packet {
  Element at[Count];
};

template <int Count, class Element>
__device__ __forceinline__ Packet<Element, Count> load_packet(const Element* from) {
  return *reinterpret_cast<const Packet<Element, Count>*>(from);
}

template <class Element, int Count>
__device__ __forceinline__ void store_packet(Element* to, Packet<Element, Count> packet) {
  *reinterpret_cast<Packet<Element, Count>*>(to) = packet;
}

/// For global memory, where the compiler tends to cut a plain assignment into 4-byte stores.
template <class Element, int Count>
__device__ __forceinline__ void store_global_packet(Element* to, Packet<Element, Count> packet) {
  using Word = typename Select<sizeof(packet) == 8, uint2, uint4>::Type;
  if constexpr (sizeof(packet) == sizeof(Word)) {
    Word word;
    memcpy(&word, &packet, sizeof(word));
    __stwb(reinterpret_cast<Word*>(to), word);
  } else {
    store_packet(to, packet);
  }
}

/// The most elements in a packet of up to 16 bytes that divides each of `lengths`.
template <class Element, class... Integers>
__device__ constexpr int widest_packet(Integers... lengths) {
  const i64 bits = ((16 / sizeof(Element)) | ... | lengths);
  return static_cast<int>(bits & -bits);
}

/// The block's number in a grid that overflows from x into y.
__device__ __forceinline__ i64 folded_block_index() {
  return i64{blockIdx.y} * gridDim.x + blockIdx.x;
}
