// A tile's window in shared memory, and the depthwise filter on it. `NormLayout` in family.cpp sizes them.
//
// A patch is 2 x 2 pixels. A cell is 16 bytes: one pair of channels of a patch's four pixels. An mma takes
// two cells as its terms and gives one, so the filter is a convolution of cells, with `reach` of them on a
// side. The 16 rows of A are slots: each is a column of patches in one of the tile's bands. A slot walks down
// STRIP patches, and reads each row of cells once.
#pragma once

#include "common/device/blocks/values.cuh"

constexpr int reach = FILTER_SIZE / 2 + 1, block_threads = 32 * WARPS, block_pairs = 4 * CHUNKS;
constexpr int patch_rows = TILE_H / 2, patch_columns = TILE_W / 2, tile_patches = patch_rows * patch_columns;
constexpr int window_rows = patch_rows + reach - 1, window_columns = patch_columns + reach - 1;
/// An odd number of cells spreads neighbouring patches over the banks.
constexpr int patch_bytes = 16 * (block_pairs + 1);
static_assert(ROW_BYTES >= window_columns * patch_bytes && BANDS * patch_columns <= 16,
              "the host lays out the tile");

/// A chunk is 8 channels. A patch has the first pair of every chunk, then the second, and so on.
constexpr int next_pair_bytes = 16 * CHUNKS;

/// The weights of one pair of channels.
struct PairTaps {
  static constexpr int packets = ceil_div(reach * reach, 8);

  /// A lane's B has one tap for each cell of the reach. Which those are depends only on its channel, and on
  /// how far its input pixel lies below and to the right of its output pixel: -1, 0 or 1.
  Chunk taps[packets][18];
  float4 biases;  ///< As a lane's sums.
};
static_assert(sizeof(PairTaps) == PAIR_BYTES, "the host sizes the packed buffer");

/// What a block keeps in shared memory, in the order of a patch's cells.
struct BlockWeights {
  PairTaps pairs[block_pairs];
  Chunk scales[CHUNKS], biases[CHUNKS];
};

__global__ void pack_weights(const DTYPE* w, const DTYPE* filter_bias, const DTYPE* scale, const DTYPE* bias,
                             BlockWeights* packed) {
  for_each_in_grid(CLUSTER * block_pairs * 18, [&](int index) {
    const int rank = index / 18 / block_pairs, pair = index / 18 % block_pairs, kind = index % 18,
              own = kind % 2;
    const int chunk = pair % CHUNKS, in_chunk = pair / CHUNKS * 2 + own;
    const int channel = 8 * (rank * CHUNKS + chunk) + in_chunk;
    const auto value = [&](const DTYPE* from, bool present = true) {
      return present && channel < CHANNELS ? *from : from_float<DTYPE>(0);
    };
    PairTaps& to = packed[rank].pairs[pair];
#pragma unroll 1
    for (int i = 0; i < 8 * PairTaps::packets; ++i) {
      const unsigned row = i / reach * 2 + kind / 6 - 1, column = i % reach * 2 + kind / 2 % 3 - 1;
      to.taps[i / 8][kind].at[i % 8] = value(w + (channel * FILTER_SIZE + row) * FILTER_SIZE + column,
                                             row < FILTER_SIZE && column < FILTER_SIZE);
    }
    if (kind < 4) (&to.biases.x)[kind] = to_float(value(filter_bias + channel));
    if (kind == own) packed[rank].scales[chunk].at[in_chunk] = value(scale + channel);
    if (kind == own) packed[rank].biases[chunk].at[in_chunk] = value(bias + channel);
  });
}

__device__ __forceinline__ const BlockWeights& block_weights() {
  return as<BlockWeights>(shared_memory() + WEIGHTS_AT);
}

/// One chunk of one pixel in each row of patches.
struct ChunkColumn {
  int patch, chunk, pixel;  ///< The pixel within the patch.

  __device__ int top() const { return pixel / 2; }
  __device__ int left() const { return 2 * patch + pixel % 2; }
  __device__ char* first_word() const {
    return shared_memory() + patch * patch_bytes + 16 * chunk + 4 * pixel;
  }
};

/// The block shares those of so many `Columns` of patches. Eight lanes move a run of global memory.
template <int Columns, class Visitor>
__device__ __forceinline__ void for_each_chunk_column(Visitor visit) {
#pragma unroll 1
  for (unsigned i = threadIdx.x / 32 * 8 + threadIdx.x % 8; i < Columns * CHUNKS; i += 8 * WARPS)
    visit(ChunkColumn{static_cast<int>(i / CHUNKS), static_cast<int>(i % CHUNKS), lane_index() / 8});
}

/// The window begins at this pixel of the `image`, which may lie outside it.
__device__ __forceinline__ void load_window(const DTYPE* image, int top, int left, int first_channel) {
  for_each_chunk_column<window_columns>([&](ChunkColumn own) {
    const int row = top + own.top(), column = left + own.left(), channel = first_channel + 8 * own.chunk;
    const unsigned rows = static_cast<unsigned>(column) < WIDTH && channel < CHANNELS ? HEIGHT : 0;
    const DTYPE* from = image + ((row * WIDTH + column) * CHANNELS + channel);
    constexpr int in_flight = ceil_div(window_rows, ceil_div(window_rows, 10));
#pragma unroll
    for (int first = 0; first < window_rows; first += in_flight) {
      Packet<unsigned, 4> words[in_flight];
#pragma unroll
      for (int i = first; i < smaller(first + in_flight, window_rows); ++i)
        words[i - first] =
            load_or_zero<16>(from + i64{2 * i} * WIDTH * CHANNELS, static_cast<unsigned>(row + 2 * i) < rows);
#pragma unroll
      for (int i = 4 * first; i < 4 * smaller(first + in_flight, window_rows); ++i)
        as<unsigned>(own.first_word() + i / 4 * ROW_BYTES + i % 4 * next_pair_bytes) =
            words[i / 4 - first].at[i % 4];
    }
  });
}

/// Filters the block's pairs of channels, one warp to a pair. The outputs take the place of the first inputs.
class PatchFilter {
 public:
  __device__ __forceinline__ void run() const {
#pragma unroll 1
    for (int pair = uniform_warp_index(); pair < block_pairs; pair += WARPS) {
      const PairTaps& weights = block_weights().pairs[pair];
      unsigned b[reach][reach], outputs[STRIP][2];
      unpack(b, weights);
      filter(outputs, shared_memory() + 16 * pair + read_at_, b, weights.biases);
      __syncwarp();
#pragma unroll
      for (int i = 0; i < 2 * STRIP; ++i)
        as<unsigned>(shared_memory() + 16 * pair + write_at_[i % 2] + i / 2 * ROW_BYTES) =
            outputs[i / 2][i % 2];
    }
  }

 private:
  /// Of a slot's first patch. Spare slots, and the rows of a band that would pass the end, repeat others.
  __device__ static int place_of(int slot) {
    return smaller(slot / (16 / BANDS) * STRIP, patch_rows - STRIP) * ROW_BYTES +
           smaller(slot % (16 / BANDS), patch_columns - 1) * patch_bytes;
  }

  __device__ __forceinline__ static void unpack(unsigned (&b)[reach][reach], const PairTaps& weights) {
    const int input = lane_index() % 4, output = lane_index() / 8, own = lane_index() / 4 % 2;
    const int kind = (input / 2 - output / 2 + 1) * 6 + (input % 2 - output % 2 + 1) * 2 + own;
    Packet<unsigned, 4> words[PairTaps::packets];
#pragma unroll
    for (int i = 0; i < PairTaps::packets; ++i)
      words[i] = as<Packet<unsigned, 4>>(reinterpret_cast<const char*>(&weights.taps[i][kind]));
#pragma unroll
    for (int i = 0; i < reach * reach; ++i) {
      const unsigned half = i % 2 == 0 ? 0x10 : 0x32;
      b[i / reach][i % reach] =
          __byte_perm(words[i / 8].at[i % 8 / 2], 0, own == 0 ? 0x4400 | half : half << 8 | 0x44);
    }
  }

  /// Adds `Cells` neighbouring cells of one row to the outputs that they reach.
  template <int Cells>
  __device__ __forceinline__ static void add_cells(float (&sums)[STRIP][4], const char* corner, int row,
                                                   int column, const unsigned (&b)[reach][reach]) {
    unsigned a[2 * Cells];
    load_matrices(a,
                  corner + row * ROW_BYTES + (column + (Cells == 2 ? lane_index() / 16 : 0)) * patch_bytes);
#pragma unroll
    for (int step = larger(row - reach + 1, 0); step < smaller(row + 1, STRIP); ++step) {
      const auto& taps = b[row - step];
      if constexpr (Cells == 2) multiply_add<DTYPE>(sums[step], a, {taps[column], taps[column + 1]});
      if constexpr (Cells == 1) multiply_add_half<DTYPE>(sums[step], a, taps[column]);
    }
  }

  __device__ __forceinline__ static void filter(unsigned (&outputs)[STRIP][2], const char* corner,
                                                const unsigned (&b)[reach][reach], float4 biases) {
    float sums[STRIP][4];
#pragma unroll
    for (int i = 0; i < 4 * STRIP; ++i) sums[i / 4][i % 4] = (&biases.x)[i % 4];
#pragma unroll
    for (int row = 0; row < STRIP + reach - 1; ++row) {
#pragma unroll
      for (int column = 0; column + 1 < reach; column += 2) add_cells<2>(sums, corner, row, column, b);
      if constexpr (reach % 2 == 1) add_cells<1>(sums, corner, row, reach - 1, b);
    }
#pragma unroll
    for (int i = 0; i < 2 * STRIP; ++i)
      outputs[i / 2][i % 2] = rounded_pair(sums[i / 2][i % 2 * 2], sums[i / 2][i % 2 * 2 + 1]);
  }

  const int read_at_ = place_of(lane_index() % 16);
  const int write_at_[2] = {place_of(lane_index() / 4) + lane_index() % 4 * 4,
                            place_of(lane_index() / 4 + 8) + lane_index() % 4 * 4};
};
