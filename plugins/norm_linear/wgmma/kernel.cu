// For many rows: a launch for the norm, and one product that gives both sums of each pair.
//
// wgmma gives a lane two neighbouring columns in each group of 8. The weights are packed so that those two
// are a pair, and so that VECTOR groups hold neighbouring pairs. A lane then finishes and stores a run of
// VECTOR outputs with no help from another.
#define WGMMA_WIDTH PASS_N
#define HAS_BIAS true
#include "common/device/activation.cuh"
#include "common/device/hopper/product.cuh"
#include "common/device/values.cuh"
#include "norm_linear/pair.cuh"

using Element = DTYPE;

// ---- Packing

/// The pair whose sums are in this column of the product and its neighbour.
__device__ __forceinline__ int pair_in(int column) {
  return column / (8 * VECTOR) * (4 * VECTOR) + column % 8 / 2 * VECTOR + column / 8 % VECTOR;
}

__global__ void norm_linear_pack(const Element* w, const Element* bias, const Element* second_w,
                                 const Element* second_bias, Element* packed_w, Element* packed_bias) {
  constexpr int pitch = round_up(CHANNELS, 64);
  for_each_in_grid(i64{N} * pitch, [&](i64 i) {
    const int column = i / pitch, term = i % pitch;
    const bool is_first = column % 2 == 0;
    const Pair pair(pair_in(column));
    const i64 unit = is_first ? pair.first : pair.second;
    packed_w[i] =
        term < CHANNELS ? (is_first ? w : second_w)[unit * CHANNELS + term] : from_float<Element>(0);
    if (term == 0) packed_bias[column] = (is_first ? bias : second_bias)[unit];
  });
}

// ---- The norm, with a block for each row

constexpr int norm_threads = 32 * NORM_WARPS, norm_items = ceil_div(CHANNELS / 8, norm_threads);

__device__ __forceinline__ int channel_of(int item) {
  return 8 * (item * norm_threads + threadIdx.x);
}

__device__ __forceinline__ void load_row(Packet<Element, 8> (&to)[norm_items], const Element* row) {
#pragma unroll
  for (int item = 0; item < norm_items; ++item)
    to[item] = load_packet<8>(row + smaller(channel_of(item), CHANNELS - 8));
}

/// The mean of `term(x)` over the row. Each `Term` has shared memory of its own.
template <class Term>
__device__ __forceinline__ float mean_of(const Packet<Element, 8> (&x)[norm_items], Term term) {
  float sum = 0;
#pragma unroll
  for (int item = 0; item < norm_items; ++item) {
    const Values<8> values = widened(x[item]);
    float part = 0;
#pragma unroll
    for (const float value : values.at) part += term(value);
    sum += channel_of(item) < CHANNELS ? part : 0;
  }
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
  if constexpr (NORM_WARPS > 1) {
    __shared__ float totals[NORM_WARPS];
    if (threadIdx.x % 32 == 0) totals[threadIdx.x / 32] = sum;
    __syncthreads();
    sum = 0;
#pragma unroll
    for (const float total : totals) sum += total;
  }
  return sum * (1.0f / CHANNELS);
}

__global__ void __launch_bounds__(norm_threads)
    norm_linear_rows(const Element* x, const Element* scale, const Element* bias, Element* h) {
  Packet<Element, 8> row[norm_items], scales[norm_items], biases[norm_items];
  load_row(scales, scale);
  load_row(biases, bias);
  wait_for_previous_kernel();

  const i64 first = i64{blockIdx.x} * CHANNELS;
  load_row(row, x + first);
  const float mean = IS_RMS ? 0 : mean_of(row, [](float value) { return value; });
  const float variance = mean_of(row, [mean](float value) { return (value - mean) * (value - mean); });
  const float factor = rsqrtf(variance + static_cast<float>(EPSILON));
#pragma unroll
  for (int item = 0; item < norm_items; ++item) {
    Values<8> values = widened(row[item]);
    const Values<8> times = widened(scales[item]), plus = widened(biases[item]);
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] = fmaf((values.at[i] - mean) * factor, times.at[i], plus.at[i]);
    if (channel_of(item) < CHANNELS)
      store_global_packet(h + first + channel_of(item), narrowed<Element>(values));
  }
}

// ---- The product

struct Operands {
  const Element *packed_bias, *cosines, *sines;
};

struct Projection : hopper::ProductDefaults {
  using Element = DTYPE;
  using Out = DTYPE;
  using Finish = Operands;
  static constexpr int n = N, k = K, pitch = N, axes_of_a = 2;
  static constexpr bool preloads_b = true;
};

DEFINE_TILING()
using Plan = hopper::Plan<Projection, Tiling>;

/// Takes the place of hopper::Writer.
class PairWriter {
  using Run = Packet<Element, VECTOR>;
  using Sums = Values<VECTOR>[2];  ///< The first and the second of each pair in a run.
  static constexpr int runs = BLOCK_N / (8 * VECTOR);

 public:
  static constexpr int warp_bytes = 0;

  __device__ PairWriter(int rows, Operands operands, Element* y, char* /*buffer*/)
      : rows_(rows), operands_(operands), y_(y) {}

  __device__ void expect(const hopper::Tile& tile) { biases_.request(operands_.packed_bias, tile.column); }

  /// It finishes a row before it stores any of it, so that the loads of its angles go out together.
  __device__ __forceinline__ void store(const Plan::SlabSums& sums, int /*map*/, const hopper::Tile& tile,
                                        int strip, hopper::StripSlot<Plan> /*staged*/) const {
    const int first_pair = tile.column / 2 + threadIdx.x % 4 * VECTOR;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = tile.row + 16 * strip + 8 * half + threadIdx.x % 32 / 4;
      Run finished[runs][2];
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        Sums values;
        add_biases(values, sums, run, half);
        if constexpr (GATED) {
          gate(values);
        } else {
          turn(values, smaller(row, rows_ - 1), Pair(smaller(first_pair + 4 * VECTOR * run, PAIRS - VECTOR)));
        }
        finished[run][0] = narrowed<Element>(values[0]);
        finished[run][1] = narrowed<Element>(values[1]);
      }
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        const int index = first_pair + 4 * VECTOR * run;
        if (row >= rows_ || index >= PAIRS) continue;
        store_global_packet(y_ + i64{row} * FILTERS + Pair(index).first, finished[run][0]);
        if (!GATED) store_global_packet(y_ + i64{row} * FILTERS + Pair(index).second, finished[run][1]);
      }
    }
  }

 private:
  __device__ __forceinline__ void add_biases(Sums& values, const Plan::SlabSums& sums, int run,
                                             int half) const {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) {
      const int group = run * VECTOR + i;
      const Values<2> biases = widened(biases_.in_group(group));
      values[0].at[i] = sums[4 * group + 2 * half] + biases.at[0];
      values[1].at[i] = sums[4 * group + 2 * half + 1] + biases.at[1];
    }
  }

  __device__ __forceinline__ static void gate(Sums& values) {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i)
      values[0].at[i] = activate<Activation::ACTIVATION>(values[0].at[i]) * values[1].at[i];
  }

  /// Columns that do not turn load angles too, which takes no branch.
  __device__ __forceinline__ void turn(Sums& values, i64 row, Pair pair) const {
    const Sums before = {values[0], values[1]};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const i64 angle = row * ANGLES + (side == 0 ? pair.first : pair.second) % ANGLES;
      const Values<VECTOR> cosines = widened(load_packet<VECTOR>(operands_.cosines + angle)),
                           sines = widened(load_packet<VECTOR>(operands_.sines + angle));
#pragma unroll
      for (int i = 0; i < VECTOR; ++i) {
        const float other = side == 0 ? -before[1].at[i] : before[0].at[i];
        if (pair.first < ROTATED)
          values[side].at[i] = before[side].at[i] * cosines.at[i] + other * sines.at[i];
      }
    }
  }

  int rows_;
  Operands operands_;
  Element* y_;
  hopper::Biases<Plan> biases_;
};

__global__ void __launch_bounds__(THREADS, 1)
    norm_linear_wgmma(i64 rows, const __grid_constant__ TensorMap h, const __grid_constant__ TensorMap w,
                      const Element* packed_w, const Element* packed_bias, const Element* cosines,
                      const Element* sines, Element* y) {
  hopper::run_product<Plan, PairWriter>(rows, h, w, packed_w, {packed_bias, cosines, sines}, y, 0, [] {});
}
