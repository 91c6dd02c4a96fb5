// For a few rows, in one launch. A block takes 8 rows of x and STRIPS strips of 8 pairs of columns, and its
// warps share the terms. It loads its weights into registers while the kernel before it still runs.
//
// The weights are the side of mma.sync that has 16 rows. A pair lies in its rows g and g + 8, so one thread
// gets both sums: those of the two linear layers, or of two columns that turn together. A lane's 16 bytes
// hold other terms than mma.sync expects, but the same ones in both operands.
#include "common/device/activation.cuh"
#include "common/device/mma.cuh"
#include "common/device/overlap.cuh"
#include "common/device/values.cuh"
#include "norm_linear/pair.cuh"

using Element = DTYPE;
using Terms = Packet<Element, 8>;
using Words = Packet<unsigned, 4>;

constexpr int block_rows = 8, block_pairs = 8 * STRIPS;
static_assert(CHANNELS % 8 == 0 && THREADS >= block_rows * block_pairs);

struct Shared {
  Terms scale[CHANNELS / 8], bias[CHANNELS / 8];
  float totals[2][WARPS][block_rows];
  float2 sums[WARPS][block_rows][block_pairs + 2];
};

/// The first of a lane's terms in a step. It may be past the end.
__device__ __forceinline__ int term_of(int step) {
  return (step * WARPS + threadIdx.x / 32) * 32 + threadIdx.x % 4 * 8;
}
__device__ __forceinline__ bool has_terms(int step) {
  return (step + 1) * THREADS <= CHANNELS || term_of(step) < CHANNELS;
}

__device__ __forceinline__ void load_row(Words (&to)[STEPS], const Element* row) {
#pragma unroll
  for (int step = 0; step < STEPS; ++step) to[step] = load_or_zero<16>(row + term_of(step), has_terms(step));
}

/// The mean of `term(x)` over the row of which this lane has a part.
template <class Term>
__device__ __forceinline__ float mean_of(const Words (&x)[STEPS], float (&totals)[WARPS][block_rows],
                                         Term term) {
  float sum = 0;
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    const Values<8> values = widened(same_bits<Terms>(x[step]));
    float part = 0;
#pragma unroll
    for (const float value : values.at) part += term(value);
    sum += has_terms(step) ? part : 0;
  }
  sum += __shfl_xor_sync(~0U, sum, 1);
  sum += __shfl_xor_sync(~0U, sum, 2);
  const int row = threadIdx.x % 32 / 4;
  if (threadIdx.x % 4 == 0) totals[threadIdx.x / 32][row] = sum;
  __syncthreads();
  sum = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; ++warp) sum += totals[warp][row];
  return sum * (1.0f / CHANNELS);
}

/// Unless `kept` is null, it stores the row there too.
__device__ __forceinline__ void normalise(Words (&x)[STEPS], Shared& shared, Element* kept) {
  const float mean = IS_RMS ? 0 : mean_of(x, shared.totals[0], [](float value) { return value; });
  const float variance =
      mean_of(x, shared.totals[1], [mean](float value) { return (value - mean) * (value - mean); });
  const float factor = rsqrtf(variance + static_cast<float>(EPSILON));
#pragma unroll
  for (int step = 0; step < STEPS; ++step) {
    if (!has_terms(step)) continue;
    Values<8> values = widened(same_bits<Terms>(x[step]));
    const Values<8> scale = widened(shared.scale[term_of(step) / 8]),
                    bias = widened(shared.bias[term_of(step) / 8]);
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] = fmaf((values.at[i] - mean) * factor, scale.at[i], bias.at[i]);
    const Terms rounded = narrowed<Element>(values);
    x[step] = same_bits<Words>(rounded);
    if (KEEPS_NORM && kept != nullptr) store_global_packet(kept + term_of(step), rounded);
  }
}

/// Leaves each warp's sums in shared memory.
__device__ __forceinline__ void multiply(const Words (&weights)[STRIPS][2][STEPS], const Words (&h)[STEPS],
                                         Shared& shared) {
#pragma unroll
  for (int strip = 0; strip < STRIPS; ++strip) {
    float sums[4] = {};
#pragma unroll
    for (int half = 0; half < 2 * STEPS; ++half) {
      const int word = half % 2 * 2;
      const Words &top = weights[strip][0][half / 2], &bottom = weights[strip][1][half / 2];
      multiply_add<Element>(sums, {top.at[word], bottom.at[word], top.at[word + 1], bottom.at[word + 1]},
                            {h[half / 2].at[word], h[half / 2].at[word + 1]});
    }
#pragma unroll
    for (int i = 0; i < 2; ++i)
      shared.sums[threadIdx.x / 32][threadIdx.x % 4 * 2 + i][8 * strip + threadIdx.x % 32 / 4] = {
          sums[i], sums[i + 2]};
  }
  __syncthreads();
}

/// The pair of sums that a thread adds up and stores. What it needs for that is loaded early.
struct Finisher {
  int place = threadIdx.x % block_pairs, own_row = threadIdx.x / block_pairs;
  Pair pair;
  i64 row;
  bool is_due;
  Element biases[2], cosines[2] = {}, sines[2] = {};

  __device__ Finisher(int first_pair, i64 first_row, i64 rows, const Element* bias,
                      const Element* second_bias)
      : pair(first_pair + place),
        row(first_row + own_row),
        is_due(own_row < block_rows && row < rows && first_pair + place < PAIRS),
        biases{bias[pair.first], second_bias[pair.second]} {}

  __device__ bool turns() const { return ROTATED > 0 && is_due && pair.first < ROTATED; }

  __device__ __forceinline__ void load_angles(const Element* all_cosines, const Element* all_sines) {
    if (!turns()) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const i64 angle = angle_of(row, i == 0 ? pair.first : pair.second);
      cosines[i] = all_cosines[angle];
      sines[i] = all_sines[angle];
    }
  }

  __device__ __forceinline__ void finish(const Shared& shared, Element* y) const {
    if (!is_due) return;
    float first = to_float(biases[0]), second = to_float(biases[1]);
#pragma unroll
    for (int warp = 0; warp < WARPS; ++warp) {
      first += shared.sums[warp][own_row][place].x;
      second += shared.sums[warp][own_row][place].y;
    }
    y += row * FILTERS;
    if constexpr (GATED) {
      y[pair.first] = from_float<Element>(activate<Activation::ACTIVATION>(first) * second);
    } else if (turns()) {
      y[pair.first] = from_float<Element>(first * to_float(cosines[0]) - second * to_float(sines[0]));
      y[pair.second] = from_float<Element>(second * to_float(cosines[1]) + first * to_float(sines[1]));
    } else {
      y[pair.second] = from_float<Element>(activate<Activation::ACTIVATION>(second));
      y[pair.first] = from_float<Element>(activate<Activation::ACTIVATION>(first));
    }
  }
};

__global__ void __launch_bounds__(THREADS, 1)
    norm_linear_skinny(i64 rows, const Element* x, const Element* w, const Element* w_bias,
                       const Element* up_w, const Element* up_bias, const Element* cosines,
                       const Element* sines, Element* y, const Element* scale, const Element* bias,
                       Element* h) {
  __shared__ Shared shared;
  // Blocks that read the same weights run together.
  const unsigned row_tiles = ceil_div(rows, block_rows);
  const i64 first_row = i64{blockIdx.x % row_tiles} * block_rows, row = first_row + threadIdx.x % 32 / 4;
  const int first_pair = blockIdx.x / row_tiles * block_pairs;

  Words weights[STRIPS][2][STEPS];
#pragma unroll
  for (int strip = 0; strip < STRIPS; ++strip) {
    const Pair pair(first_pair + 8 * strip + threadIdx.x % 32 / 4);
    load_row(weights[strip][0], w + i64{pair.first} * CHANNELS);
    load_row(weights[strip][1], (GATED ? up_w : w) + i64{pair.second} * CHANNELS);
  }
  Finisher finisher(first_pair, first_row, rows, w_bias, GATED ? up_bias : w_bias);
  // A loop up to a bound is unrolled so far that its registers leave no room for a second block.
#pragma unroll
  for (int turn = 0; turn < ceil_div(CHANNELS / 8, THREADS); ++turn) {
    const int i = turn * THREADS + threadIdx.x;
    if (i >= CHANNELS / 8) continue;
    shared.scale[i] = load_packet<8>(scale + 8 * i);
    shared.bias[i] = load_packet<8>(bias + 8 * i);
  }
  wait_for_previous_kernel();

  Words values[STEPS];
  load_row(values, x + smaller(row, rows - 1) * CHANNELS);
  finisher.load_angles(cosines, sines);
  normalise(values, shared, first_pair == 0 && row < rows ? h + row * CHANNELS : nullptr);
  multiply(weights, values, shared);
  finisher.finish(shared, y);
}
