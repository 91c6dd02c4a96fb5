// Quantised weights as the caller stores them, in any of the layouts.
#pragma once

#include "common/device/numeric.cuh"

constexpr int group_count = ceil_div(K, GROUP_SIZE), code_mask = (1 << CODE_BITS) - 1;

/// The zero point of weights that have none.
constexpr int middle_code = 1 << (CODE_BITS - 1);

struct Stored {
  const void* codes;
  const DTYPE* scales;
  const void* zeros;
  const int* g_idx;

  __device__ int group_of(int term) const {
    return HAS_G_IDX ? smaller(larger(g_idx[term], 0), group_count - 1) : term / GROUP_SIZE;
  }

  __device__ unsigned code(int term, int column) const {
    if constexpr (IS_NBITS) {
      constexpr i64 blob_bytes = ceil_div(GROUP_SIZE, per_byte);
      return in_bytes(codes, (i64{column} * group_count + term / GROUP_SIZE) * blob_bytes, term % GROUP_SIZE);
    }
    if constexpr (IS_AWQ) return along_n(codes, term, column);
    return field(static_cast<const unsigned*>(codes)[i64{term / per_word} * N + column], term % per_word);
  }

  __device__ DTYPE scale(int group, int column) const { return scales[place(group, column)]; }

  __device__ float zero(int group, int column) const {
    if constexpr (HAS_FLOATING_ZEROS) return to_float(static_cast<const DTYPE*>(zeros)[place(group, column)]);
    if constexpr (!HAS_PACKED_ZEROS) return middle_code;
    if constexpr (IS_NBITS) return in_bytes(zeros, i64{column} * ceil_div(group_count, per_byte), group);
    return (along_n(zeros, group, column) + ZEROS_ARE_ONE_LESS) & code_mask;
  }

 private:
  static constexpr int per_byte = 8 / CODE_BITS, per_word = 32 / CODE_BITS;

  __device__ static unsigned field(unsigned word, unsigned i) { return word >> CODE_BITS * i & code_mask; }

  __device__ static i64 place(int group, int column) {
    return IS_NBITS ? i64{column} * group_count + group : i64{group} * N + column;
  }

  __device__ static unsigned in_bytes(const void* buffer, i64 first_byte, unsigned i) {
    return field(static_cast<const unsigned char*>(buffer)[first_byte + i / per_byte], i % per_byte);
  }

  /// AWQ has a word's even columns first.
  __device__ static unsigned along_n(const void* buffer, i64 row, unsigned column) {
    const unsigned i = column % per_word;
    return field(static_cast<const unsigned*>(buffer)[row * ceil_div(N, per_word) + column / per_word],
                 IS_AWQ ? i / 2 + i % 2 * 4 : i);
  }
};
