// The weights as the tensor-core families read them. They compute the transpose of C, so that the weights are
// the operand in registers. packing.hpp has the host's side.
//
// The terms lie in an `Order` in which each `span` of them has one group. For each BLOCK_N columns and each
// step of BLOCK_K terms there is then one *run* of RUN_BYTES:
//   codes    [strip of 16 columns][packet][lane][4 words]
//   scales   [span][column], of DTYPE
//   zeros    [span][column], as bytes or of DTYPE, if there are any
// A lane has the neighbouring columns 2 * (lane / 4) and the next. Its words hold the pairs of terms of its
// fragments in turn: the first of each pair in the word's low half, and the second in its high half.
#pragma once

#include "common/device/async_copy.cuh"
#include "gemm/quantised/stored.cuh"

constexpr int tiles_n = ceil_div(N, BLOCK_N), most_steps = MOST_TERMS / BLOCK_K;
constexpr int word_pairs = 16 / CODE_BITS, strip_packets = BLOCK_K * CODE_BITS / 256;
constexpr int spans = BLOCK_K / SPAN;

using PackedZero = typename Select<HAS_FLOATING_ZEROS, DTYPE, unsigned char>::Type;
constexpr bool has_zeros = HAS_PACKED_ZEROS || HAS_FLOATING_ZEROS;
constexpr int scales_start = BLOCK_N * BLOCK_K * CODE_BITS / 8,
              zeros_start = scales_start + 2 * spans * BLOCK_N;
static_assert(zeros_start + has_zeros * sizeof(PackedZero) * spans * BLOCK_N <= RUN_BYTES &&
                  RUN_BYTES % 16 == 0,
              "the host lays out a run in another way");

/// The terms group by group, each group padded to whole spans.
struct Order {
  const int* table;  ///< Only with g_idx: the term at each place, and then the number of steps.

  __device__ int steps() const { return HAS_G_IDX ? table[MOST_TERMS] : most_steps; }

  /// -1 for padding.
  __device__ int term_at(int place) const {
    if constexpr (HAS_G_IDX) return table[place];
    constexpr int size = smaller(GROUP_SIZE, K), padded = round_up(size, SPAN);
    const int term = place / padded * size + place % padded;
    return place % padded < size && term < K ? term : -1;
  }
};

/// Two values of DTYPE.
using Pair = typename Select<is_same<DTYPE, f16>, __half2, __nv_bfloat162>::Type;

/// The codes at the low end of both halves of a word, each plus one constant. They become the last bits of a
/// number whose unit in the last place is 1.
__device__ __forceinline__ Pair biased_codes(unsigned word) {
  constexpr unsigned exponents = is_same<DTYPE, f16> ? 0x64006400 : 0x43004300;
  const auto with_exponents = [](unsigned bits, unsigned mask) {
    asm("lop3.b32 %0, %0, %1, %2, 0xEA;" : "+r"(bits) : "r"(mask), "r"(exponents));
    return same_bits<Pair>(bits);
  };
  if constexpr (is_same<DTYPE, f16> || CODE_BITS == 4) return with_exponents(word, code_mask * 0x10001);
  // bf16 has room for seven bits. The eighth, inverted, chooses between 128 and 256.
  unsigned top;
  asm("lop3.b32 %0, %1, 0x00800080, %2, 0xAE;" : "=r"(top) : "r"(word), "r"(exponents));
  return __hsub2(with_exponents(word, 0x007F007F), same_bits<Pair>(top));
}

/// A lane's share of one strip of a run in shared memory.
struct Strip {
  const char* run;
  int strip;

  Packet<unsigned, 4> words;
  Pair scales, zeros;  ///< Of the lane's two columns.

  /// Gives the fragment of the 16 terms from `16 * slice` on. The slices must be asked for in order.
  __device__ __forceinline__ void unpack(int slice, unsigned (&fragment)[4]) {
    const int lane = threadIdx.x % 32;
    if (slice % word_pairs == 0) {
      words = load_packet<4>(reinterpret_cast<const unsigned*>(run) +
                             ((strip * strip_packets + slice / word_pairs) * 32 + lane) * 4);
    }
    if (16 * slice % SPAN == 0) read_group(16 * slice / SPAN * BLOCK_N + 16 * strip + lane / 4 * 2);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int pair = slice % word_pairs * 4 + i;
      const auto of_column = [&](Pair both) {
        return i % 2 == 0 ? Pair{both.x, both.x} : Pair{both.y, both.y};
      };
      Pair codes = biased_codes(words.at[pair / word_pairs] >> CODE_BITS * (pair % word_pairs));
      if constexpr (HAS_FLOATING_ZEROS) codes = __hsub2(codes, biased_codes(0));
      fragment[i] = same_bits<unsigned>(__hmul2(__hsub2(codes, of_column(zeros)), of_column(scales)));
    }
  }

 private:
  /// Zero points that are whole numbers get the codes' bias, which then cancels.
  __device__ __forceinline__ void read_group(int place) {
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
