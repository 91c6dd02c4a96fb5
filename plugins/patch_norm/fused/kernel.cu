// The convolution and the norm in one launch. A warp takes 16 patches at a time, as the rows of an mma. Each
// of a patch's four lanes has one of its rows, and ends up with a quarter of its filters.
#include "common/device/blocks/pixel_words.cuh"
#include "common/device/blocks/statistics.cuh"
#include "common/device/overlap.cuh"

static_assert(STEM_SIZE == 4 && IMAGE_W % 4 == 0,
              "a lane loads 4 values of its row for each step of 16 terms");
constexpr int tiles = FILTERS / 8;
using OutputWords = PixelWords<tiles>;

struct Weights {
  Packet<DTYPE, 4> products[CHANNELS][tiles][32];  ///< B, for each step.
  float biases[FILTERS], norm_scales[FILTERS], norm_biases[FILTERS];
};
static_assert(sizeof(Weights) == WEIGHT_BYTES, "the host sizes the packed buffer");

__global__ void pack_weights(const DTYPE* w, const DTYPE* bias, const DTYPE* norm_scale,
                             const DTYPE* norm_bias, Weights* packed) {
  for_each_in_grid(16 * CHANNELS * FILTERS, [&](int index) {
    const int i = index % 4, lane = index / 4 % 32, tile = index / 128 % tiles, step = index / 128 / tiles;
    const int filter = OutputWords::channel(tile, lane / 8) + lane / 4 % 2;
    const int in_row = STEM_PLANAR ? i * CHANNELS + step : 4 * step + i;
    packed->products[step][tile][lane].at[i] = w[(4 * filter + lane % 4) * 4 * CHANNELS + in_row];
    if (index >= FILTERS) return;
    packed->biases[index] = to_float(bias[index]);
    packed->norm_scales[index] = to_float(norm_scale[index]);
    packed->norm_biases[index] = to_float(norm_bias[index]);
  });
}

/// The A of 16 patches.
struct Patches {
  unsigned steps[CHANNELS][4];

  __device__ __forceinline__ void load(const DTYPE* x, unsigned first, unsigned count) {
    constexpr int pixel_step = STEM_PLANAR ? 1 : CHANNELS, next_step = STEM_PLANAR ? IMAGE_H * IMAGE_W : 4;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const unsigned patch = first + 8 * side + lane_index() / 4;
      const unsigned row = patch / STEM_W % STEM_H * 4 + lane_index() % 4, column = patch % STEM_W * 4;
      const DTYPE* from = as_base(x + i64{patch / (STEM_H * STEM_W)} * (CHANNELS * IMAGE_H * IMAGE_W) +
                                  (row * IMAGE_W + column) * pixel_step);
#pragma unroll
      for (int step = 0; step < CHANNELS; ++step) {
        const auto words = load_or_zero<8>(from + step * next_step, patch < count);
        steps[step][side] = words.at[0], steps[step][2 + side] = words.at[1];
      }
    }
  }
};

/// A lane's two values of a vector, for one tile of 8 filters.
__device__ __forceinline__ Packet<float, 2> own_pair(const float* vector, int tile) {
  return load_packet<2>(vector + OutputWords::channel(0, lane_index()) + OutputWords::channel(tile, 0));
}

/// Gives the sums as they are once rounded.
__device__ __forceinline__ void multiply(float (&sums)[tiles][4], const Patches& patches,
                                         const Weights& weights) {
#pragma unroll
  for (int tile = 0; tile < tiles; ++tile) {
    const auto biases = own_pair(weights.biases, tile);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[tile][i] = biases.at[i % 2];
#pragma unroll
    for (int step = 0; step < CHANNELS; ++step) {
      const auto b = reinterpret_cast<const uint2&>(weights.products[step][tile][lane_index()]);
      multiply_add<DTYPE>(sums[tile], patches.steps[step], {b.x, b.y});
    }
#pragma unroll
    for (int i = 0; i < 4; i += 2) {
      const auto pair = pair_from_floats<DTYPE>(sums[tile][i], sums[tile][i + 1]);
      sums[tile][i] = to_float(pair.at[0]), sums[tile][i + 1] = to_float(pair.at[1]);
    }
  }
}

__device__ __forceinline__ void store_normalised(DTYPE* y, const float (&sums)[tiles][4],
                                                 const Weights& weights, unsigned first, unsigned count) {
  Statistics rows[2];
#pragma unroll
  for (int side = 0; side < 2; ++side) {
    float sum = 0, squares = 0;
#pragma unroll
    for (int i = 0; i < 2 * tiles; ++i) {
      const float value = sums[i / 2][2 * side + i % 2];
      sum += value;
      squares = fmaf(value, value, squares);
    }
    rows[side] = Statistics::of<FILTERS>(sum_over_lanes<4>(sum), sum_over_lanes<4>(squares));
  }
  unsigned words[2][tiles];
#pragma unroll
  for (int i = 0; i < 2 * tiles; ++i) {
    const int tile = i / 2, side = i % 2;
    const auto scales = own_pair(weights.norm_scales, tile), biases = own_pair(weights.norm_biases, tile);
    const auto output = [&](int j) {
      return fmaf(rows[side].normalised(sums[tile][2 * side + j]), scales.at[j], biases.at[j]);
    };
    words[side][tile] = rounded_pair(output(0), output(1));
  }
  const unsigned patch = first + lane_index() / 4;
#pragma unroll
  for (int side = 0; side < 2; ++side)
    OutputWords::store(OutputWords::own(y + i64{patch} * FILTERS) + 8 * side * FILTERS, words[side],
                       patch + 8 * side < count);
}

__global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    patch_norm_fused(i64 batch, const DTYPE* x, const Weights* packed, DTYPE* y) {
  const unsigned count = batch * (STEM_H * STEM_W), round = 16 * WARPS * gridDim.x;
  unsigned first = 16 * (blockIdx.x * WARPS + uniform_warp_index());
  copy_run<sizeof(Weights), 32 * WARPS>(shared_memory(), packed);
  commit_copies();
  wait_for_previous_kernel();
  Patches next;
  next.load(x, first, count);
  wait_for_copies<0>();
  __syncthreads();
#pragma unroll 1
  for (; first < count; first += round) {
    __syncwarp();  // Or the compiler would try to keep all weights in registers.
    const Patches patches = next;
    next.load(x, first + round, count);
    float sums[tiles][4];
    multiply(sums, patches, as<Weights>(shared_memory()));
    store_normalised(y, sums, as<Weights>(shared_memory()), first, count);
  }
}
