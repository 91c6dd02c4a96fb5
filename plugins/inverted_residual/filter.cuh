// A depthwise filter on the tensor cores. One warp filters one slice of a tile, a plane at a time.
//
// An mma's 8 columns are 2 neighbouring outputs of 4 channels, and its 16 terms are 4 neighbouring inputs of
// those channels. So B holds one row of taps twice, shifted, among zeros. The 16 rows of A are slots: each is
// a pair of columns in one of the tile's bands. A slot walks down STRIP outputs, and reads each input row
// once.
#pragma once

#include "inverted_residual/planes.cuh"

/// The pairs of inputs in a row that two neighbouring outputs read.
constexpr int tap_pairs = ceil_div(STRIDE + FILTER_SIZE, 2);

/// A lane's part of B for every plane, row and pair, and the biases of the channels that it sums.
///
/// Only one of two neighbouring lanes has a tap, and only in one half of its word. So they share a word,
/// which holds the taps of two planes. A slice is packed as [packet][16 lanes], and then its 16 biases.
struct Taps {
  static constexpr int words = 2 * FILTER_SIZE * tap_pairs, packets = ceil_div(words, 4);
  static constexpr int bytes = 256 * packets + 32;
  static_assert(bytes == TAP_BYTES, "the host sizes the packed buffer");

  Packet<unsigned, 4> packed[packets];
  Chunk biases;

  __device__ __forceinline__ void load(const char* slice) {
#pragma unroll
    for (int i = 0; i < packets; ++i)
      packed[i] = load_or_zero<16>(slice + 256 * i + lane_index() / 2 * 16, true);
    biases = same_bits<Chunk>(load_or_zero<16>(slice + 256 * packets + lane_index() % 2 * 16, true));
  }

  __device__ __forceinline__ unsigned fragment(int plane, int row, int pair) const {
    const int word = (plane / 2 * FILTER_SIZE + row) * tap_pairs + pair, channel = lane_index() / 4 % 4;
    const unsigned half = plane % 2 == 0 ? 0x10 : 0x32;
    const unsigned selector = channel / 2 != lane_index() % 2 ? 0x4444
                              : channel % 2 == 0              ? 0x4400 | half
                                                              : half << 8 | 0x44;
    return __byte_perm(packed[word / 4].at[word % 4], 0, selector);
  }
};

template <int Channels>
__global__ void pack_taps(int slices, const DTYPE* w, const DTYPE* bias, DTYPE* packed) {
  constexpr int slice_length = Taps::bytes / 2, first_bias = slice_length - 16;
  for_each_in_grid(slices * slice_length, [&](int index) {
    const int first_channel = index / slice_length * 16, i = index % slice_length;
    DTYPE value = from_float<DTYPE>(0);
    if (i >= first_bias) {
      if (first_channel + i - first_bias < Channels) value = bias[first_channel + i - first_bias];
    } else {
      const int word = i / 128 * 4 + i % 8 / 2, lane = i / 8 % 16 * 2;
      const int plane = word / (FILTER_SIZE * tap_pairs) * 2 + i % 2, row = word / tap_pairs % FILTER_SIZE;
      const int output = lane / 16, own = lane / 4 % 4, input = word % tap_pairs * 2 + lane % 4 / 2;
      const int channel = first_channel + own / 2 * 8 + 2 * plane + own % 2, column = input - STRIDE * output;
      if (word < Taps::words && channel < Channels && column >= 0 && column < FILTER_SIZE)
        value = w[(channel * FILTER_SIZE + row) * FILTER_SIZE + column];
    }
    packed[index] = value;
  });
}

/// Four neighbouring pairs lie in one band, and the next four slots in the next band.
struct Slot {
  int band, pair;

  __device__ explicit Slot(int slot) : band(slot / 4 % BANDS), pair(slot / 4 / BANDS * 4 + slot % 4) {}
};

/// A slice's outputs, activated and rounded. A lane has 8 channels, its `half`, of a column in two slots.
struct Filtered {
  Packet<unsigned, 4> chunks[STRIP][2];

  __device__ static int half() { return lane_index() % 2; }

  /// Calls `visit` with the row, the column and the `Chunk` of each of the lane's outputs in the tile.
  template <class Visitor>
  __device__ __forceinline__ void for_each(Visitor visit) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Slot slot(lane_index() / 4 + 8 * i);
      const int column = 2 * slot.pair + lane_index() / 2 % 2;
#pragma unroll
      for (int step = 0; step < STRIP; ++step) {
        const int row = slot.band * STRIP + step;
        if (column < TILE_W && (BANDS * STRIP == TILE_H || row < TILE_H)) visit(row, column, chunks[step][i]);
      }
    }
  }

  /// Over the planes that they came from.
  __device__ __forceinline__ void store_in(char* region) const {
    __syncwarp();
    for_each([&](int row, int column, Packet<unsigned, 4> chunk) {
      as<Packet<unsigned, 4>>(region + place_of_output(half(), row * TILE_W + column)) = chunk;
    });
  }
};

/// Adds one row of inputs to the outputs that it reaches, `Pairs` pairs of it from `first_pair` on.
template <int Pairs>
__device__ __forceinline__ void add_inputs(float (&sums)[STRIP][4], const char* corner, int offset,
                                           int input_row, int first_pair,
                                           const unsigned (&taps)[FILTER_SIZE][tap_pairs]) {
  unsigned a[2 * Pairs];
  load_matrices(
      a, as_shared_base(corner + (Pairs == 2 ? lane_index() / 16 * 16 : 0)) + offset + 16 * first_pair);
#pragma unroll
  for (int step = 0; step < STRIP; ++step) {
    const int row = input_row - step * STRIDE;
    if (row < 0 || row >= FILTER_SIZE) continue;
    if constexpr (Pairs == 2)
      multiply_add<DTYPE>(sums[step], a, {taps[row][first_pair], taps[row][first_pair + 1]});
    if constexpr (Pairs == 1) multiply_add_half<DTYPE>(sums[step], a, taps[row][first_pair]);
  }
}

template <Activation Kind>
__device__ __forceinline__ Filtered filter_slice(const char* region, const Taps& taps) {
  const Slot slot(lane_index() % 16);
  const int pair = smaller(slot.pair, (TILE_W - 1) / 2);  // Spare slots repeat the last.
  const char* corner = region + slot.band * place_in_plane(STRIP * STRIDE, 0) + 16 * STRIDE * pair;
  Filtered filtered;
#pragma unroll
  for (int plane = 0; plane < 4; ++plane) {
    unsigned b[FILTER_SIZE][tap_pairs];
#pragma unroll
    for (int i = 0; i < FILTER_SIZE * tap_pairs; ++i)
      b[i / tap_pairs][i % tap_pairs] = taps.fragment(plane, i / tap_pairs, i % tap_pairs);
    float sums[STRIP][4];
#pragma unroll
    for (int i = 0; i < 4 * STRIP; ++i) sums[i / 4][i % 4] = to_float(taps.biases.at[2 * plane + i % 2]);
#pragma unroll
    for (int row = 0; row < (STRIP - 1) * STRIDE + FILTER_SIZE; ++row) {
      const int offset = plane * PLANE_BYTES + place_in_plane(row, 0);
#pragma unroll
      for (int first = 0; first + 1 < tap_pairs; first += 2)
        add_inputs<2>(sums, corner, offset, row, first, b);
      if constexpr (tap_pairs % 2 == 1) add_inputs<1>(sums, corner, offset, row, tap_pairs - 1, b);
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIP; ++i)
      filtered.chunks[i / 2][i % 2].at[plane] =
          hidden_pair<Kind>(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
  }
  return filtered;
}
