// The front of a narrow block, with no shared memory but for the weights. `StripLayout` sizes it.
//
// A strip is TILE_H rows of up to 16 outputs. One warp keeps the strip's inputs in registers, and takes them
// through one slice after another. The rows g and g + 8 of an mma are the outputs 2g and 2g + 1 of a row. The
// expansion leaves its sums just as the filter's mma needs them, whose B is two diagonals of taps. So a tap
// in another row is another register, and a tap further to the right is at most a shuffle away.
#pragma once

#include "common/device/overlap.cuh"
#include "inverted_residual/strip_inputs.cuh"

constexpr int input_words = StripInputs::words, expand_steps = ceil_div(input_words, 2);
constexpr int all_taps = FILTER_SIZE * FILTER_SIZE, paired_taps = all_taps - FILTER_SIZE;

/// The weights of one slice. A lane has 4 neighbouring channels of it, two in each half.
struct SliceWeights {
  using Taps = Packet<unsigned, round_up(all_taps, 4)>;

  struct Half {
    float4 expand_biases[4], filter_biases[4];  ///< As the sums of each lane of a pixel.
    Taps taps[9];  ///< Of each channel, and zeros for the lanes off the diagonal.
    Packet<DTYPE, 4> expansion[expand_steps][32];
  } halves[2];
  uint2 last[LAST_TILES][32];  ///< Of the layer that takes the filtered values: B for each 8 of its outputs.
};
static_assert(sizeof(SliceWeights) == SLICE_BYTES, "the host sizes the packed buffer");

/// The column of a row's i-th tap. Two that are 2 apart make one mma, which repeats no register at stride 1.
__device__ constexpr int column_of_tap(int i) {
  return i == 4 ? 4 : i / 2 + i % 2 * 2;
}

template <int Outputs>
__global__ void pack_slices(const DTYPE* expand_w, const DTYPE* expand_bias, const DTYPE* depthwise_w,
                            const DTYPE* depthwise_bias, const DTYPE* last_w, SliceWeights* packed) {
  const auto pair_at = [](const DTYPE* first, bool present) {
    return present ? rounded_pair(to_float(first[0]), to_float(first[1])) : 0;
  };
  const auto as_sums = [](const DTYPE* first, bool present) {
    const float low = present ? to_float(first[0]) : 0.0f, high = present ? to_float(first[1]) : 0.0f;
    return float4{low, high, low, high};
  };
  for_each_in_grid(64 * ALL_SLICES, [&](int index) {
    const int slice = index / 64, half = index / 32 % 2, lane = index % 32;
    const auto unit_of = [&](int column) { return 16 * slice + column / 2 * 4 + 2 * half + column % 2; };
    const int unit = unit_of(lane / 4), own_unit = unit_of(lane % 4 * 2);
    SliceWeights::Half& to = packed[slice].halves[half];
    if (lane < 4) {
      to.expand_biases[lane] = as_sums(expand_bias + own_unit, EXPANDS && own_unit < HIDDEN);
      to.filter_biases[lane] = as_sums(depthwise_bias + own_unit, own_unit < HIDDEN);
    }
#pragma unroll 1
    for (int i = 0; lane < 9 && i < round_up(all_taps, 4); ++i) {
      const int row = i < paired_taps ? i / (FILTER_SIZE - 1) : i - paired_taps;
      const int column = column_of_tap(i < paired_taps ? i % (FILTER_SIZE - 1) : FILTER_SIZE - 1);
      const bool present = lane < 8 && i < all_taps && unit_of(lane) < HIDDEN;
      const float tap =
          present ? to_float(depthwise_w[unit_of(lane) * all_taps + row * FILTER_SIZE + column]) : 0.0f;
      to.taps[lane].at[i] = lane % 2 == 0 ? rounded_pair(tap, 0) : rounded_pair(0, tap);
    }
#pragma unroll 1
    for (int i = 0; i < 4 * expand_steps; ++i) {
      const int term = StripInputs::term(i, lane);
      to.expansion[i / 4][lane].at[i % 4] =
          term >= 0 && unit < HIDDEN ? expand_w[unit * StripInputs::terms + term] : from_float<DTYPE>(0);
    }
#pragma unroll 1
    for (int tile = 0; tile < LAST_TILES; ++tile) {
      const int output = PixelWords<LAST_TILES>::channel(tile, lane / 8) + lane / 4 % 2;
      (&packed[slice].last[tile][lane].x)[half] =
          pair_at(last_w + output * HIDDEN + own_unit, output < Outputs && own_unit < HIDDEN);
    }
  });
}

/// A warp's way from x to the filtered values of its strip.
class StripFront {
 public:
  /// The block starts to copy the weights, and waits for the previous kernel.
  __device__ __forceinline__ StripFront(const Strip& strip, const DTYPE* x, const char* weights)
      : strip_(strip), inputs_(strip, x) {
    copy_run<ALL_SLICES * SLICE_BYTES, block_threads>(shared_memory(), weights);
    commit_copies();
    wait_for_previous_kernel();
    inputs_.load(strip, EXPANDS ? 0 : part());
  }

  /// Of the warps that share a strip's slices.
  __device__ static int part() { return uniform_warp_index() % SPLIT; }

  /// Calls `take` with a slice, a row, the A of that row's filtered values, and the slice's B of the last
  /// layer.
  template <class Taker>
  __device__ __forceinline__ void for_each_row(Taker take) {
    __syncwarp();  // Or ptxas would wait for the weights before it has asked for all inputs.
    wait_for_copies<0>();
    __syncthreads();
#pragma unroll 1
    for (int slice = part(); slice < ALL_SLICES; slice += SPLIT) {
      const auto& weights = as<SliceWeights>(shared_memory() + slice * SLICE_BYTES);
      unsigned filtered[TILE_H][4];
      filter_half(weights, 0, filtered);
      filter_half(weights, 1, filtered);
      if constexpr (!EXPANDS && SPLIT < ALL_SLICES) inputs_.load(strip_, slice + SPLIT);
      unsigned b[LAST_TILES][2];
#pragma unroll
      for (int tile = 0; tile < LAST_TILES; ++tile) {
        const uint2 words = weights.last[tile][lane_index()];
        b[tile][0] = words.x, b[tile][1] = words.y;
      }
#pragma unroll
      for (int row = 0; row < TILE_H; ++row) take(slice, row, filtered[row], b);
    }
  }

 private:
  using Half = SliceWeights::Half;
  using HiddenRow = unsigned[read_columns];

  /// Padding must be zero after the activation.
  __device__ __forceinline__ void expand_row(HiddenRow& hidden, int row, float4 biases,
                                             const uint2 (&b)[expand_steps]) const {
#pragma unroll
    for (int own = 0; own < STRIDE; ++own) {
      const auto &left = inputs_.at[row][own], &right = inputs_.at[row][own + STRIDE];
      float sums[4] = {biases.x, biases.y, biases.z, biases.w};
#pragma unroll
      for (int i = 0; i + 1 < input_words; i += 2)
        multiply_add<DTYPE>(sums, {left[i], right[i], left[i + 1], right[i + 1]}, {b[i / 2].x, b[i / 2].y});
      if constexpr (constexpr int last = input_words - 1; last % 2 == 0)
        multiply_add_half<DTYPE>(sums, {left[last], right[last]}, b[last / 2].x);
#pragma unroll
      for (int side = 0; side < 2; ++side) {
        const unsigned mask = -opaque(strip_.has_input(row, own + side * STRIDE));
        hidden[own + side * STRIDE] =
            hidden_pair<Activation::ACTIVATION>(sums[2 * side], sums[2 * side + 1], mask);
      }
    }
  }

  /// The last taps of two rows make one mma. Those rows are always an even one and the next.
  __device__ __forceinline__ static void filter_row(float (&sums)[4], const HiddenRow (&hidden)[window_rows],
                                                    int top, const SliceWeights::Taps& taps) {
    constexpr int last = column_of_tap(FILTER_SIZE - 1);
#pragma unroll
    for (int row = 0; row < FILTER_SIZE; ++row) {
      const HiddenRow& line = hidden[top + row];
#pragma unroll
      for (int i = 0; i + 1 < FILTER_SIZE; i += 2) {
        const int first = column_of_tap(i), second = column_of_tap(i + 1), tap = row * (FILTER_SIZE - 1) + i;
        multiply_add<DTYPE>(sums, {line[first], line[first + STRIDE], line[second], line[second + STRIDE]},
                            {taps.at[tap], taps.at[tap + 1]});
      }
      const int tap = paired_taps + row;
      if ((top + row) % 2 == 1 && row > 0) {
        const HiddenRow& above = hidden[top + row - 1];
        multiply_add<DTYPE>(sums, {above[last], above[last + STRIDE], line[last], line[last + STRIDE]},
                            {taps.at[tap - 1], taps.at[tap]});
      } else if ((top + row) % 2 == 1 || row == FILTER_SIZE - 1) {
        multiply_add_half<DTYPE>(sums, {line[last], line[last + STRIDE]}, taps.at[tap]);
      }
    }
  }

  __device__ __forceinline__ void filter_half(const SliceWeights& slice, int half,
                                              unsigned (&filtered)[TILE_H][4]) const {
    const Half& weights = slice.halves[half];
    const int lane = lane_index();
    uint2 expansion[expand_steps];
#pragma unroll
    for (int step = 0; step < expand_steps; ++step)
      expansion[step] = reinterpret_cast<const uint2&>(weights.expansion[step][lane]);
    const float4 expand_biases = weights.expand_biases[lane % 4], biases = weights.filter_biases[lane % 4];
    const SliceWeights::Taps taps = weights.taps[lane / 8 == lane % 4 ? lane / 4 : 8];

    HiddenRow hidden[window_rows];
#pragma unroll
    for (int row = 0; row < window_rows; ++row) {
      if constexpr (EXPANDS) expand_row(hidden[row], row, expand_biases, expansion);
#pragma unroll
      for (int own = 0; !EXPANDS && own < own_columns; ++own) hidden[row][own] = inputs_.at[row][own][half];
#pragma unroll
      for (int column = own_columns; column < read_columns; ++column)
        hidden[row][column] =
            __shfl_down_sync(~0U, hidden[row][column % own_columns], column / own_columns * 4);

      const int top = row + 1 - FILTER_SIZE;
      if (top < 0 || top % STRIDE != 0) continue;
      float sums[4] = {biases.x, biases.y, biases.z, biases.w};
      filter_row(sums, hidden, top, taps);
#pragma unroll
      for (int side = 0; side < 2; ++side)
        filtered[top / STRIDE][2 * half + side] =
            hidden_pair<Activation::ACTIVATION>(sums[2 * side], sums[2 * side + 1]);
    }
  }

  const Strip strip_;
  StripInputs inputs_;
};
