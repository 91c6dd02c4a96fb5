// Where the kernels find a head's tokens, and which keys a query sees.
#pragma once

#include "common/device/optional_overlap.cuh"

using Element = DTYPE;
using MaskByte = unsigned char;

/// The query heads that share a key head.
constexpr int group = HEADS / KV_HEADS;

/// The heads of one token in the buffer of the queries, and in those of the keys and values.
constexpr int q_heads = PACKED ? HEADS + 2 * KV_HEADS : HEADS, k_heads = PACKED ? q_heads : KV_HEADS;
constexpr int first_k_head = PACKED ? HEADS : 0, first_v_head = PACKED ? HEADS + KV_HEADS : 0;
constexpr i64 key_pitch = k_heads * HEAD_SIZE;

constexpr float scale = static_cast<float>(SCALE);

__device__ __forceinline__ float minus_infinity() {
  return __int_as_float(0xFF800000);
}

/// Whether only the call tells how many keys an item has.
constexpr bool keys_vary = CACHE > 0 || (FREE_LENGTH && !OWN_KEYS);

/// The tokens of an item. Each count is a constant unless the layer leaves it open.
struct Sequence {
  int given_length;
  int past = 0;  ///< The keys in the cache, which come before those of k.

  /// Only after the wait. It keeps the new tokens within the cache.
  __device__ void read_past(const int* counts, i64 item) {
    if constexpr (CACHE > 0) past = larger(0, smaller(counts[item], CACHE - length()));
  }

  /// Before the wait, the count may be stale, which is good enough for a prefetch. It stays out of L1.
  __device__ void guess_past(const int* counts, i64 item) {
    past = larger(0, smaller(__ldcg(counts + item), CACHE - length()));
  }

  __device__ int length() const { return FREE_LENGTH ? given_length : MOST_LENGTH; }
  __device__ int new_keys() const { return OWN_KEYS ? MOST_KEYS : length(); }
  __device__ int keys() const { return (CACHE > 0 ? past : 0) + new_keys(); }
  __device__ i64 in_mask(i64 item) const { return item * (CACHE > 0 ? CACHE : new_keys()); }

  /// A query sees no key from this one on. It may be below zero.
  __device__ int end_of_keys(int token) const {
    return CAUSAL ? smaller(token + (keys() - length() + 1), keys()) : keys();
  }
};

/// One head of an item's keys or values.
struct KeyRows {
  const Element* fresh;
  Element* cached;
  int past;

  __device__ KeyRows(const Sequence& sequence, const Element* tokens, int first_head, Element* cache,
                     i64 item, int head)
      : fresh(tokens + item * sequence.new_keys() * key_pitch + (first_head + head) * HEAD_SIZE),
        cached(cache + (item * KV_HEADS + head) * CACHE * HEAD_SIZE),
        past(sequence.past) {}

  /// `more` is a constant, which can then go into the instruction.
  __device__ const Element* at(int key, int more = 0) const {
    if constexpr (CACHE == 0) return fresh + key * key_pitch + more * key_pitch;
    key += more;
    return key < past ? cached + i64{key} * HEAD_SIZE : fresh + (key - past) * key_pitch;
  }

  /// The block copies these new tokens into the cache. No block reads them there, so none has to wait.
  template <int Width>
  __device__ __forceinline__ void append(int first_token, int end_token) const {
    constexpr int pieces = HEAD_SIZE / Width;
    for (int i = threadIdx.x; i < (end_token - first_token) * pieces; i += blockDim.x) {
      const int token = first_token + i / pieces, column = i % pieces * Width;
      store_packet(cached + i64{past + token} * HEAD_SIZE + column,
                   load_packet<Width>(fresh + token * key_pitch + column));
    }
  }
};

/// One row of the scores.
struct Query {
  i64 item;
  int head, token, length;

  __device__ i64 in_q() const { return ((item * length + token) * q_heads + head) * HEAD_SIZE; }
  __device__ i64 in_y() const { return ((item * length + token) * HEADS + head) * HEAD_SIZE; }
  __device__ i64 in_bias() const {
    return (BIAS_PERIOD > 0 ? item % larger(BIAS_PERIOD, 1) : item) * BIAS_ITEM_STRIDE +
           i64{head} * BIAS_HEAD_STRIDE + i64{token} * BIAS_QUERY_STRIDE;
  }
};

/// What the weights of a query are multiplied by. One with no key gives zeros.
__device__ __forceinline__ float share_of(float total) {
  return total == 0 ? 0 : __fdividef(1, total);
}
