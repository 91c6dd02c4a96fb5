// The 16-bit values between the stages of a fused block.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/blocks/warp.cuh"

static_assert(sizeof(DTYPE) == 2, "the fused blocks take f16 and bf16");

using Pair = typename Select<is_same<DTYPE, f16>, __half2, __nv_bfloat162>::Type;
/// Eight neighbouring channels of one pixel.
using Chunk = Packet<DTYPE, 8>;

__device__ __forceinline__ int lane_index() {
  return threadIdx.x % 32;
}

template <class Value>
__device__ __forceinline__ Value& as(char* bytes) {
  return *reinterpret_cast<Value*>(bytes);
}
template <class Value>
__device__ __forceinline__ const Value& as(const char* bytes) {
  return *reinterpret_cast<const Value*>(bytes);
}

__device__ __forceinline__ unsigned rounded_pair(float first, float second) {
  return same_bits<unsigned>(pair_from_floats<DTYPE>(first, second));
}

/// Activates two sums and rounds them. A block has so many that the most common activations get a shorter
/// way.
template <Activation Kind>
__device__ __forceinline__ unsigned hidden_pair(float first, float second) {
  if constexpr (Kind == Activation::relu) {
    return rounded_pair(larger_or_nan(first, 0.0f), larger_or_nan(second, 0.0f));
  } else if constexpr (Kind == Activation::relu6) {
    return same_bits<unsigned>(__hmin2_nan(same_bits<Pair>(hidden_pair<Activation::relu>(first, second)),
                                           same_bits<Pair>(rounded_pair(6, 6))));
  } else if constexpr (Kind == Activation::silu) {
    // One special function in place of two. Its error is no more than that of rounding the sum to f16.
    const auto silu = [](float half) { return fmaf(half, rough_tanh(half), half); };
    return rounded_pair(silu(0.5f * first), silu(0.5f * second));
  } else if constexpr (Kind == Activation::gelu) {
    // As `gelu_shortfall`, with a cubic. It errs by 7.6e-5 of the sum, a sixth of what rounding to f16 may.
    const auto gelu = [](float sum) {
      const float t = fabsf(sum);
      const float log_tail =
          fmaf(fmaf(fmaf(-0.0314123258f, t, -0.478947014f), t, -1.14558578f), t, -1.00021684f);
      return fmaf(-t, activation::power_of_two(log_tail), larger_or_nan(sum, 0.0f));
    };
    return rounded_pair(gelu(first), gelu(second));
  } else {
    return rounded_pair(activate<Kind>(first), activate<Kind>(second));
  }
}

/// The same, but zeros unless `mask` is all ones. That costs relu6 nothing.
template <Activation Kind>
__device__ __forceinline__ unsigned hidden_pair(float first, float second, unsigned mask) {
  if constexpr (Kind != Activation::relu6) return hidden_pair<Kind>(first, second) & mask;
  return same_bits<unsigned>(__hmin2_nan(same_bits<Pair>(hidden_pair<Activation::relu>(first, second)),
                                         same_bits<Pair>(rounded_pair(6, 6) & mask)));
}

/// Calls `visit` with this thread's share of the indices below `Count`.
template <int Count, int Threads, class Visitor>
__device__ __forceinline__ void for_each_in_block(Visitor visit) {
#pragma unroll 4
  for (int first = 0; first < Count; first += Threads) {
    if (Count % Threads == 0 || first + threadIdx.x < Count) visit(first + threadIdx.x);
  }
}

/// Hides how an address was made, so that constant offsets from it cost no instruction.
template <class Value>
__device__ __forceinline__ Value* as_base(Value* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// The same for shared memory.
template <class Byte>
__device__ __forceinline__ Byte* as_shared_base(Byte* address) {
  return static_cast<Byte*>(__cvta_shared_to_generic(opaque(shared_address(address))));
}

/// The block starts to copy a run of whole packets to shared memory.
template <int Bytes, int Threads>
__device__ __forceinline__ void copy_run(char* to, const void* from) {
  constexpr int step = 16 * Threads, whole = Bytes / step * step;
  const char* own = as_base(static_cast<const char*>(from) + 16 * threadIdx.x);
  to += 16 * threadIdx.x;
#pragma unroll 16
  for (int i = 0; i < whole; i += step) copy_async<16>(to + i, own + i);
  if (whole + 16 * static_cast<int>(threadIdx.x) < Bytes) copy_async<16>(to + whole, own + whole);
}

/// The block brings a run of weights into L2.
__device__ __forceinline__ void prefetch_run(const void* first, int bytes) {
#pragma unroll 1
  for (int i = 128 * threadIdx.x; i < bytes; i += 128 * blockDim.x)
    prefetch_to_l2(static_cast<const char*>(first) + i);
}

/// The lanes that share a row, when `Threads` sum `Rows` rows of `Terms` terms.
__device__ constexpr int lanes_for_row(int rows, int terms, int threads) {
  int lanes = 1;
  while (lanes < 32 && lanes < terms && 2 * lanes * rows <= threads) lanes *= 2;
  return lanes;
}

/// Each of `Lanes` neighbouring lanes gets their sum. The whole warp calls this.
template <int Lanes>
__device__ __forceinline__ float sum_over_lanes(float value) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
  return value;
}
