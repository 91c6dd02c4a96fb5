// A running softmax over a strip of 16 queries, in the registers of one warp.
//
// mma.sync and wgmma lay out their sums alike. A lane's value i is in row lane / 4 + 8 * (i / 2 % 2), and in
// column 8 * (i / 4) + 2 * (lane % 4) + i % 2.
#pragma once

#include "attention/geometry.cuh"

/// A lane's share of a strip's scores for KEYS keys, and of its outputs.
using Scores = float[KEYS / 2];
using Sums = float[DEPTH / 2];
/// The scores' exponentials, as the first operand of a product over 16 keys at a time.
using Weights = unsigned[KEYS / 16][4];

__device__ __forceinline__ int lane_index() {
  return threadIdx.x % 32;
}
__device__ constexpr int half_of(int i) {
  return i / 2 % 2;
}
/// Without the lane's part.
__device__ constexpr int column_of(int i) {
  return i / 4 * 8 + i % 2;
}
__device__ __forceinline__ int lane_column() {
  return threadIdx.x % 4 * 2;
}

/// Without a bias, the scores stay unscaled, and the scale joins this factor of their exponents.
constexpr float to_exponent = static_cast<float>((HAS_BIAS ? 1 : SCALE) * 1.4426950408889634);

__device__ __forceinline__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// What is subtracted from the scores. It is finite even if they are all hidden.
__device__ __forceinline__ float shift_for(float largest) {
  return largest == minus_infinity() ? 0 : largest;
}

__device__ __forceinline__ float weight_of(float score, float shift) {
  return power_of_two((score - shift) * to_exponent);
}

/// Applies the bias and both kinds of mask to the scores of a strip.
class Masking {
 public:
  Masking() = default;

  /// For a lane's two rows, which must exist. No query of the strip is before `first_token`.
  __device__ Masking(const Sequence& sequence, const Query& upper, const Query& lower, int first_token,
                     const MaskByte* mask, const Element* bias)
      : mask_(mask + sequence.in_mask(upper.item)),
        bias_{bias + upper.in_bias(), bias + lower.in_bias()},
        ends_{sequence.end_of_keys(upper.token), sequence.end_of_keys(lower.token)},
        first_end_(sequence.end_of_keys(first_token)),
        keys_(sequence.keys()) {}

  /// Starts the loads for the keys from `first_key`, which is a multiple of KEYS below MOST_KEYS.
  __device__ __forceinline__ void fetch(int first_key) {
#pragma unroll
    for (int run = 0; HAS_MASK && run < runs; ++run) {
      const int key = 32 * run + lane_index();
      shown_[run] = key < KEYS && first_key + key < keys_ ? mask_[first_key + key] : 1;
    }
#pragma unroll
    for (int i = 0; HAS_BIAS && i < KEYS / 2; i += 2) {
      const int key = first_key + lane_column() + column_of(i);
      const Element* const from =
          bias_[half_of(i)] + (first_key + lane_column()) * BIAS_KEY_STRIDE + column_of(i) * BIAS_KEY_STRIDE;
      const bool exists = column_of(i) + 8 <= last_keys || key < MOST_KEYS;
      unsigned& pair = terms_[i / 2];
      if constexpr (BIAS_KEY_STRIDE == 1 && MOST_KEYS % 2 == 0) {
        pair = exists ? *reinterpret_cast<const unsigned*>(from) : 0;
      } else {
        const auto* const halves = reinterpret_cast<const unsigned short*>(from);
        const bool next_exists = column_of(i) + 8 <= last_keys || key + 1 < MOST_KEYS;
        pair = __byte_perm(exists ? halves[0] : 0, next_exists ? halves[BIAS_KEY_STRIDE] : 0, 0x5410);
      }
    }
  }

  __device__ __forceinline__ void apply(Scores& scores, int first_key) const {
#pragma unroll
    for (int i = 0; HAS_BIAS && i < KEYS / 2; ++i)
      scores[i] = fmaf(scores[i], scale, to_float(same_bits<Packet<Element, 2>>(terms_[i / 2]).at[i % 2]));
    if constexpr (HAS_MASK) hide_masked(scores);
    if (first_key + KEYS > first_end_) hide_past_ends(scores, first_key);
  }

 private:
  static constexpr int runs = ceil_div(KEYS, 32);
  /// The keys of the last step that there can be. The columns before this hold a key in every step.
  static constexpr int last_keys = (MOST_KEYS - 1) % KEYS + 1;

  __device__ __forceinline__ void hide_masked(Scores& scores) const {
    unsigned bits[runs], all = ~0U;
#pragma unroll
    for (int run = 0; run < runs; ++run) all &= bits[run] = __ballot_sync(~0U, shown_[run] != 0);
    if (all == ~0U) return;
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) {
      if ((bits[column_of(i) / 32] >> lane_column() & 1U << column_of(i) % 32) == 0)
        scores[i] = minus_infinity();
    }
  }

  __device__ __forceinline__ void hide_past_ends(Scores& scores, int first_key) const {
    constexpr bool is_known = !CAUSAL && !keys_vary;
#pragma unroll
    for (int i = is_known ? last_keys / 8 * 4 : 0; i < KEYS / 2; ++i) {
      const int end = is_known ? last_keys : ends_[half_of(i)] - first_key;
      if ((is_known && column_of(i) >= last_keys) || column_of(i) >= end - lane_column())
        scores[i] = minus_infinity();
    }
  }

  const MaskByte* mask_;
  const Element* bias_[2];
  int ends_[2], first_end_, keys_;
  unsigned shown_[runs], terms_[KEYS / 4];
};

struct Softmax {
  /// For a lane's two rows. The totals are of its own columns.
  float largest[2] = {minus_infinity(), minus_infinity()}, totals[2] = {};
  /// What the sums so far must be multiplied by, after `weigh`.
  float decay[2];

  /// Turns the scores into weights.
  __device__ __forceinline__ void weigh(Scores& scores) {
    float most[4], shifts[2], parts[4];
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) most[i % 4] = i < 4 ? scores[i] : fmaxf(most[i % 4], scores[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float now = fmaxf(largest[half], fmaxf(most[2 * half], most[2 * half + 1]));
      now = fmaxf(now, __shfl_xor_sync(~0U, now, 1));
      now = fmaxf(now, __shfl_xor_sync(~0U, now, 2));
      shifts[half] = shift_for(now);
      decay[half] = weight_of(largest[half], shifts[half]);
      largest[half] = now;
    }
#pragma unroll
    for (int i = 0; i < KEYS / 2; ++i) {
      // One instruction is enough, but a bias may be so low that its product with the factor overflows.
      const float shift = shifts[half_of(i)];
      scores[i] = HAS_BIAS ? weight_of(scores[i], shift)
                           : power_of_two(fmaf(scores[i], to_exponent, -shift * to_exponent));
      parts[i % 4] = i < 4 ? scores[i] : parts[i % 4] + scores[i];
    }
#pragma unroll
    for (int half = 0; half < 2; ++half)
      totals[half] = fmaf(totals[half], decay[half], parts[2 * half] + parts[2 * half + 1]);
  }

  __device__ __forceinline__ void rescale(Sums& sums) const {
#pragma unroll
    for (int i = 0; i < DEPTH / 2; ++i) sums[i] *= decay[half_of(i)];
  }

  /// Of a whole row. The whole warp must ask.
  __device__ __forceinline__ float total(int half) const {
    const float pair = totals[half] + __shfl_xor_sync(~0U, totals[half], 1);
    return pair + __shfl_xor_sync(~0U, pair, 2);
  }
};

__device__ __forceinline__ void round_weights(Weights& weights, const Scores& scores) {
#pragma unroll
  for (int i = 0; i < KEYS / 4; ++i)
    weights[i / 4][i % 4] = same_bits<unsigned>(pair_from_floats<Element>(scores[2 * i], scores[2 * i + 1]));
}

/// A head in shared memory. The padding spreads eight rows over all banks.
struct alignas(16) PaddedRow {
  Element at[DEPTH + 8];
};

/// The lanes that move one row, 16 bytes each.
constexpr int row_lanes = DEPTH <= 16 ? 2 : DEPTH <= 32 ? 4 : DEPTH <= 64 ? 8 : DEPTH <= 128 ? 16 : 32;

/// Stores the first `rows` of a strip's outputs, each at `place_of(row)`. They pass through the warp's 16
/// `staging` rows, so that the stores are of whole lines.
template <class Place>
__device__ __forceinline__ void store_strip(const Sums& sums, const Softmax& softmax, PaddedRow* staging,
                                            int rows, Place place_of) {
  const float shares[2] = {share_of(softmax.total(0)), share_of(softmax.total(1))};
  __syncwarp();
#pragma unroll
  for (int i = 0; i < HEAD_SIZE / 2; i += 2) {
    const float share = shares[half_of(i)];
    store_packet(staging[lane_index() / 4 + 8 * half_of(i)].at + lane_column() + column_of(i),
                 pair_from_floats<Element>(sums[i] * share, sums[i + 1] * share));
  }
  __syncwarp();
  const int column = lane_index() % row_lanes * 8;
#pragma unroll
  for (int first = 0; first < 16; first += 32 / row_lanes) {
    const int row = first + lane_index() / row_lanes;
    store_global_packet_if(row < rows && column < HEAD_SIZE, place_of(row) + column,
                           load_packet<8>(staging[row].at + smaller(column, HEAD_SIZE - 8)));
  }
}
