// Plain f32 arithmetic, for any type, size and alignment. A warp takes ROWS queries through 32 keys at a
// time. Its lanes stand for the keys while it scores them, and for the columns while it adds their values.
#include "attention/geometry.cuh"

constexpr int tile_rows = WARPS * ROWS, step_keys = 32;

/// A head passes through shared memory in slices of this many columns.
constexpr int slice = HEAD_SIZE <= 32 ? 32 : 64, slices = ceil_div(HEAD_SIZE, slice), runs = slice / 32;
using SliceRow = float[slice + 4];

struct alignas(16) Shared {
  SliceRow queries[tile_rows], keys[step_keys], values[step_keys];
  float weights[tile_rows][step_keys];
};

/// What lies past `rows_left` or past the head is zero.
template <int Rows, class Place>
__device__ __forceinline__ void stage(SliceRow (&to)[Rows], Place place_of, int rows_left, int part) {
#pragma unroll 8
  for (int i = threadIdx.x; i < Rows * slice; i += 32 * WARPS) {
    const int row = i / slice, column = part * slice + i % slice;
    to[row][i % slice] = row < rows_left && column < HEAD_SIZE ? to_float(place_of(row)[column]) : 0;
  }
}

template <class Combine>
__device__ __forceinline__ float across_warp(float value, Combine combine) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

__device__ __forceinline__ void add_products(float (&scores)[ROWS], const SliceRow* queries,
                                             const SliceRow& key) {
#pragma unroll 4
  for (int column = 0; column < slice; column += 4) {
    const auto terms = load_packet<4>(key + column);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      const auto factors = load_packet<4>(queries[row] + column);
#pragma unroll
      for (int i = 0; i < 4; ++i) scores[row] += factors.at[i] * terms.at[i];
    }
  }
}

__device__ __forceinline__ void add_values(float (&sums)[ROWS][runs], const float (*weights)[step_keys],
                                           const SliceRow* values) {
#pragma unroll 2
  for (int key = 0; key < step_keys; key += 4) {
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      const auto factors = load_packet<4>(weights[row] + key);
#pragma unroll
      for (int i = 0; i < 4 * runs; ++i)
        sums[row][i / 4] += factors.at[i % 4] * values[key + i % 4][i / 4 * 32 + threadIdx.x % 32];
    }
  }
}

__global__ void __launch_bounds__(32 * WARPS)
    attention_portable(i64 batch, int length, const Element* q, const Element* k, const Element* v,
                       const MaskByte* mask, const Element* bias, const int* past, Element* k_cache,
                       Element* v_cache, Element* y) {
  __shared__ Shared shared;
  wait_if_overlapping();
  Sequence sequence{length};
  length = sequence.length();
  const int tiles = ceil_div(length, tile_rows);
  const i64 block = folded_block_index(), item = block / tiles / HEADS;
  if (item >= batch) return;
  const int head = block / tiles % HEADS, first_token = block % tiles * tile_rows;
  const int lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * ROWS;
  q += Query{item, head, first_token, length}.in_q();
  sequence.read_past(past, item);
  const KeyRows keys(sequence, k, first_k_head, k_cache, item, head / group),
      values(sequence, v, first_v_head, v_cache, item, head / group);
  if (CACHE > 0 && head % group == 0) {
    keys.append<1>(first_token, smaller(first_token + tile_rows, length));
    values.append<1>(first_token, smaller(first_token + tile_rows, length));
  }

  float largest[ROWS], total[ROWS] = {}, sums[slices][ROWS][runs] = {};
#pragma unroll
  for (float& value : largest) value = minus_infinity();

  for (int first_key = 0; first_key < sequence.end_of_keys(first_token + tile_rows - 1);
       first_key += step_keys) {
    float scores[ROWS] = {};
#pragma unroll 1
    for (int part = 0; part < slices; ++part) {
      __syncthreads();
      if (slices > 1 || first_key == 0)
        stage(
            shared.queries, [&](int row) { return q + row * i64{q_heads * HEAD_SIZE}; }, length - first_token,
            part);
      stage(
          shared.keys, [&](int row) { return keys.at(first_key + row); }, sequence.keys() - first_key, part);
      __syncthreads();
      add_products(scores, shared.queries + first_row, shared.keys[lane]);
    }

    const int key = first_key + lane;
    const bool is_shown = key < sequence.keys() && (!HAS_MASK || mask[sequence.in_mask(item) + key] != 0);
#pragma unroll
    for (int row = 0; row < ROWS; ++row) {
      const Query query{item, head, smaller(first_token + first_row + row, length - 1), length};
      float score = minus_infinity();
      if (is_shown && key < sequence.end_of_keys(query.token))
        score =
            scores[row] * scale + (HAS_BIAS ? to_float(bias[query.in_bias() + key * BIAS_KEY_STRIDE]) : 0);
      const float before = largest[row];
      largest[row] = across_warp(fmaxf(before, score), [](float a, float b) { return fmaxf(a, b); });
      const float shift = largest[row] == minus_infinity() ? 0 : largest[row];
      const float weight = expf(score - shift), decay = expf(before - shift);
      shared.weights[first_row + row][lane] = weight;
      total[row] = total[row] * decay + weight;
#pragma unroll
      for (int i = 0; i < slices * runs; ++i) sums[i / runs][row][i % runs] *= decay;
    }

#pragma unroll
    for (int part = 0; part < slices; ++part) {
      if (part > 0) __syncthreads();
      stage(
          shared.values, [&](int row) { return values.at(first_key + row); }, sequence.keys() - first_key,
          part);
      __syncthreads();
      add_values(sums[part], shared.weights + first_row, shared.values);
    }
  }

#pragma unroll
  for (int row = 0; row < ROWS; ++row) {
    const Query query{item, head, first_token + first_row + row, length};
    const float share = share_of(across_warp(total[row], [](float a, float b) { return a + b; }));
#pragma unroll
    for (int i = 0; i < slices * runs; ++i) {
      if (query.token < length && 32 * i + lane < HEAD_SIZE)
        y[query.in_y() + 32 * i + lane] = from_float<Element>(sums[i / runs][row][i % runs] * share);
    }
  }
}
