// The first 1x1 convolution. One warp expands all of a tile's inputs into the planes of one slice.
#pragma once

#include "inverted_residual/planes.cuh"

/// A lane's part of B for one slice, which is packed as [step of 16 terms][lane], and then its 16 biases.
struct ExpandWeights {
  static constexpr int steps = ceil_div(CHANNELS, 16), bytes = 512 * steps + 32;

  Packet<unsigned, 4> packed[steps];  ///< Two words for each half of the slice.
  Packet<DTYPE, 8> biases;            ///< The first four are the lane's.

  __device__ __forceinline__ void load(const char* slice) {
#pragma unroll
    for (int i = 0; i < steps; ++i) packed[i] = load_or_zero<16>(slice + 512 * i + 16 * lane_index(), true);
    biases = same_bits<Chunk>(load_or_zero<8>(slice + 512 * steps + lane_index() % 4 * 8, true));
  }
};

template <int Hidden>
__global__ void pack_expansion(int slices, const DTYPE* w, const DTYPE* bias, DTYPE* packed) {
  constexpr int slice_length = ExpandWeights::bytes / 2, first_bias = slice_length - 16;
  for_each_in_grid(slices * slice_length, [&](int index) {
    const int first_unit = index / slice_length * 16, i = index % slice_length;
    DTYPE value = from_float<DTYPE>(0);
    if (i >= first_bias) {
      const int unit = first_unit + i / 2 % 2 * 8 + i / 4 % 4 * 2 + i % 2;
      if (unit < Hidden) value = bias[unit];
    } else {
      const int lane = i / 8 % 32, unit = first_unit + i / 4 % 2 * 8 + lane / 4;
      const int term = i / 256 * 16 + i / 2 % 2 * 8 + lane % 4 * 2 + i % 2;
      if (unit < Hidden && term < CHANNELS) value = w[unit * CHANNELS + term];
    }
    packed[index] = value;
  });
}

/// The inputs of a tile in shared memory, as [input][CHANNELS], with a table of where each goes in a plane.
/// Padding is never expanded, since it must be zero after the activation.
struct Expansion {
  static constexpr int groups = ceil_div(MOST_INPUTS, 16);  ///< Of 16 inputs, the rows of an mma.
  static constexpr unsigned short nowhere = 0xFFFF;
  static_assert(PLANE_BYTES < nowhere && INPUT_PITCH % 32 == 16,
                "a place has 16 bits, and rows use all banks");

  char* inputs;
  char* places;  ///< Those of the inputs g and g + 8 of a group share a word.

  __device__ __forceinline__ void fill_places(const Tile& tile) const {
    for_each_in_block<16 * groups, 32 * WARPS>([&](int i) {
      const int pixel = i / 16 * 16 + i % 2 * 8 + i % 16 / 2;
      as<unsigned short>(places + 2 * i) = pixel < tile.inputs() ? tile.place_of(tile.input(pixel)) : nowhere;
    });
  }

  __device__ __forceinline__ void copy_inputs(const Tile& tile, const DTYPE* x) const {
    constexpr int chunks = CHANNELS / 8;
    for_each_in_block<MOST_INPUTS * chunks, 32 * WARPS>([&](unsigned i) {
      const int pixel = i / chunks, chunk = i % chunks;
      if (pixel < tile.inputs())
        copy_async<16>(inputs + pixel * INPUT_PITCH + 16 * chunk,
                       tile.address_of(x, tile.input(pixel)) + 8 * chunk);
    });
  }

  __device__ __forceinline__ void expand_slice(char* region, const ExpandWeights& weights) const {
    // Several groups at once keep the tensor cores busy while each waits for its last step.
    constexpr int together = ceil_div(groups, ceil_div(groups, 4)), whole = groups / together * together;
#pragma unroll 1
    for (int first = 0; first < whole; first += together) expand_groups<together>(region, weights, first);
    if constexpr (whole < groups) expand_groups<groups - whole>(region, weights, whole);
  }

 private:
  template <int Count>
  __device__ __forceinline__ void expand_groups(char* region, const ExpandWeights& weights, int first) const {
    const char* rows = inputs + (16 * first + lane_index() % 16) * INPUT_PITCH;
    unsigned both_places[Count];
    float sums[Count][2][4];
#pragma unroll
    for (int group = 0; group < Count; ++group) {
      both_places[group] = as<unsigned>(places + 32 * (first + group) + lane_index() / 4 * 4);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[group][i / 4][i % 4] = to_float(weights.biases.at[i / 4 * 2 + i % 2]);
    }
#pragma unroll
    for (int step = 0; step < ExpandWeights::steps; ++step) {
      const auto& b = weights.packed[step].at;
#pragma unroll
      for (int group = 0; group < Count; ++group) {
        const int offset = 16 * group * INPUT_PITCH + 32 * step;
        if (16 * step + 8 < CHANNELS) {
          unsigned a[4];
          load_matrices(a, as_shared_base(rows + lane_index() / 16 * 16) + offset);
          multiply_add<DTYPE>(sums[group][0], a, {b[0], b[1]});
          multiply_add<DTYPE>(sums[group][1], a, {b[2], b[3]});
        } else {
          unsigned a[2];
          load_matrices(a, as_shared_base(rows) + offset);
          multiply_add_half<DTYPE>(sums[group][0], a, b[0]);
          multiply_add_half<DTYPE>(sums[group][1], a, b[2]);
        }
      }
    }
    char* plane = region + lane_index() % 4 * PLANE_BYTES;
#pragma unroll
    for (int i = 0; i < 2 * Count; ++i) {
      const auto& [low, high] = sums[i / 2];
      const int row = i % 2 * 2;
      const unsigned place = both_places[i / 2] >> i % 2 * 16 & 0xFFFF;
      const uint2 values = {hidden_pair<Activation::ACTIVATION>(low[row], low[row + 1]),
                            hidden_pair<Activation::ACTIVATION>(high[row], high[row + 1])};
      if (place != nowhere) as<uint2>(plane + place) = values;
    }
  }
};
