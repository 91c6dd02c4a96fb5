// Turns the codes of a run in shared memory into fragments for the tensor cores. A code becomes a number by
// taking the place of some bits of a mantissa, which adds a *bias* to it.
#pragma once

#include "gemm/quantised/packed.cuh"

/// Two values of DTYPE.
using Pair = typename Select<is_same<DTYPE, f16>, __half2, __nv_bfloat162>::Type;

constexpr int mantissa_bits = is_same<DTYPE, f16> ? 10 : 7;

/// The bias of a code whose lowest bit becomes this bit of the mantissa.
template <int Bit>
constexpr float code_bias = CODE_BITS > mantissa_bits ? -128 : 1 << (mantissa_bits - Bit);

/// The codes at the bit `first` of both halves of a word, each plus `code_bias<Bit>`.
template <int Bit = 0>
__device__ __forceinline__ Pair biased_codes(unsigned word, int first = 0) {
  constexpr unsigned one = is_same<DTYPE, f16> ? 15 : 127;
  constexpr unsigned exponents = ((one + mantissa_bits - Bit) << mantissa_bits) * 0x10001;
  const unsigned moved = first < Bit ? word << (Bit - first) : word >> (first - Bit);
  const auto with_exponents = [](unsigned bits, unsigned mask) {
    asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(exponents));
    return same_bits<Pair>(bits);
  };
  if constexpr (CODE_BITS <= mantissa_bits) return with_exponents(moved, (code_mask << Bit) * 0x10001);
  // bf16 has room for seven bits. The eighth, inverted, chooses between 128 and 256.
  unsigned top;
  asm("lop3.b32 %0, %1, 0x00800080, %2, 0xAE;" : "=r"(top) : "r"(moved), "r"(exponents));
  return __hsub2(with_exponents(moved, 0x007F007F), same_bits<Pair>(top));
}

/// A lane's share of one strip. It must be asked for the slices of 16 terms in order.
struct Strip {
  /// Where a code gets the least bias, which then costs a sum of codes the fewest digits.
  static constexpr int top_bit = larger(mantissa_bits - CODE_BITS, 0);

  const char* run;
  int strip;

  Packet<unsigned, 4> words;
  Pair scales, zeros;  ///< Of the lane's two columns. Whole zero points have `code_bias<0>`.

  /// The weights, rounded to DTYPE.
  __device__ __forceinline__ void unpack(int slice, unsigned (&fragment)[4]) {
    read(slice);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const auto of_column = [&](Pair both) {
        return i % 2 == 0 ? Pair{both.x, both.x} : Pair{both.y, both.y};
      };
      Pair codes = codes_of<0>(slice, i);
      if constexpr (HAS_FLOATING_ZEROS) codes = __hsub2(codes, biased_codes(0));
      fragment[i] = same_bits<unsigned>(__hmul2(__hsub2(codes, of_column(zeros)), of_column(scales)));
    }
  }

  /// The biased codes alone, which takes half as long. `add_scaled` makes up for it at the end of each span.
  __device__ __forceinline__ void unpack_codes(int slice, unsigned (&fragment)[4]) {
    read(slice);
#pragma unroll
    for (int i = 0; i < 4; ++i) fragment[i] = same_bits<unsigned>(codes_of<top_bit>(slice, i));
  }

  /// `of_codes` are a span's products with those codes, and `of_ones` are its products with ones.
  __device__ __forceinline__ void add_scaled(float (&sums)[4], const float (&of_codes)[4],
                                             const float (&of_ones)[4]) const {
    constexpr float bias = code_bias<top_bit> - (HAS_FLOATING_ZEROS ? 0 : code_bias<0>);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float zero = to_float(i < 2 ? zeros.x : zeros.y) + bias;
      sums[i] =
          fmaf(fmaf(-zero, of_ones[i % 2], of_codes[i]), to_float(i < 2 ? scales.x : scales.y), sums[i]);
    }
  }

 private:
  template <int Bit>
  __device__ __forceinline__ Pair codes_of(int slice, int i) const {
    const int pair = slice % word_pairs * 4 + i;
    return biased_codes<Bit>(words.at[pair / word_pairs], CODE_BITS * (pair % word_pairs));
  }

  __device__ __forceinline__ void read(int slice) {
    const int lane = threadIdx.x % 32;
    if (slice % word_pairs == 0) {
      words = load_packet<4>(reinterpret_cast<const unsigned*>(run) +
                             ((strip * strip_packets + slice / word_pairs) * 32 + lane) * 4);
    }
    if (16 * slice % SPAN != 0) return;
    const int place = 16 * slice / SPAN * BLOCK_N + 16 * strip + lane / 4 * 2;
    scales = *reinterpret_cast<const Pair*>(run + scales_start + 2 * place);
    if constexpr (HAS_FLOATING_ZEROS) {
      zeros = *reinterpret_cast<const Pair*>(run + zeros_start + 2 * place);
    } else if constexpr (HAS_PACKED_ZEROS) {
      const unsigned bytes = *reinterpret_cast<const unsigned short*>(run + zeros_start + place);
      zeros = biased_codes(__byte_perm(bytes, 0, 0x4140));
    } else {
      zeros = biased_codes(middle_code * 0x10001);
    }
  }
};
