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

/// One row of the scores.
struct Query {
  i64 item;
  int head, token;

  __device__ i64 in_q() const { return ((item * LENGTH + token) * q_heads + head) * HEAD_SIZE; }
  __device__ i64 in_y() const { return ((item * LENGTH + token) * HEADS + head) * HEAD_SIZE; }
  __device__ i64 in_bias() const {
    return (BIAS_PERIOD > 0 ? item % larger(BIAS_PERIOD, 1) : item) * BIAS_ITEM_STRIDE +
           i64{head} * BIAS_HEAD_STRIDE + i64{token} * BIAS_QUERY_STRIDE;
  }
};

/// A query sees no key from this one on. It may be below zero.
__device__ __forceinline__ int end_of_keys(int token) {
  return CAUSAL ? smaller(token + (KEY_LENGTH - LENGTH + 1), KEY_LENGTH) : KEY_LENGTH;
}

/// Where an item's first token has this head of the keys or values.
__device__ __forceinline__ i64 first_key_at(i64 item, int head) {
  return item * KEY_LENGTH * key_pitch + head * HEAD_SIZE;
}

/// What the weights of a query are multiplied by. One with no key gives zeros.
__device__ __forceinline__ float share_of(float total) {
  return total == 0 ? 0 : __fdividef(1, total);
}
