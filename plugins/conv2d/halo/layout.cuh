// A convolution as a product of filters by pixels, in which each input is loaded once for all the taps that
// read it.
//
// TMA lays a box of TILE_N x BOX_H x BOX_W pixels out as consecutive lines of TILE_C channels, with zeros for
// the padding. A tap's operand is then the same lines from a later start. The sums that this gives for the
// halo's own pixels are dropped.
#pragma once

#include "common/device/wgmma.cuh"
#include "conv2d/geometry.cuh"

constexpr int line = TILE_C * sizeof(DTYPE);
constexpr int box_pixels = TILE_N * BOX_H * BOX_W;

/// For f32, the other warps that do not multiply fill the planes.
constexpr int splitting_warps = 4 * LOADER_GROUPS - 1;

// ---- Taps

// With a stride, only every PERIOD-th tap along an axis reads the same inputs, SHIFT pixels further on. Each
// such set of taps has a box of its own, called a plane. Without a halo along an axis, each of its taps has
// one.
constexpr int planes_across = smaller(FILTER_W, PERIOD_W),
              chunk_planes = smaller(FILTER_H, PERIOD_H) * planes_across;

struct Tap {
  unsigned row, column;

  __device__ bool opens_plane() const { return row < PERIOD_H && column < PERIOD_W; }
  __device__ int first_pixel() const {
    return row / PERIOD_H * SHIFT_H * BOX_W + column / PERIOD_W * SHIFT_W;
  }

  /// The sum takes the planes row by row, and likewise the taps of each.
  __device__ Tap next() const {
    if (column + PERIOD_W < FILTER_W) return {row, column + PERIOD_W};
    if (row + PERIOD_H < FILTER_H) return {row + PERIOD_H, column % PERIOD_W};
    if (column % PERIOD_W + 1 < planes_across) return {row % PERIOD_H, column % PERIOD_W + 1};
    return {row % PERIOD_H + 1, 0};
  }
};

template <class Visitor>
__device__ __forceinline__ void for_each_tap(Visitor visit) {
  constexpr int taps = FILTER_H * FILTER_W, unroll = taps <= 9 && !HAS_PAIRS ? taps : 1;
  Tap tap{};
#pragma unroll unroll
  for (int i = 0; i < taps; ++i, tap = tap.next()) visit(tap);
}

// ---- Weights

/// A step takes one tap of TILE_F filters over TILE_C channels. A block's sum has CHUNKS of those channels.
constexpr int step_bytes = TILE_F * line, chunk_steps = FILTER_H * FILTER_W, steps = CHUNKS * chunk_steps;

/// The first channel that a tile of filters reads. It may span several groups, with zeros for weights between
/// them.
__device__ __forceinline__ int first_channel_of(int filter_tile) {
  return filter_tile * TILE_F / group_filters * group_channels;
}

/// Writes [FILTER_TILES][SPLITS][steps] operands as shared memory will hold them.
__global__ void conv2d_pack_halo_weights(const DTYPE* __restrict__ w, DTYPE* __restrict__ packed) {
  constexpr int step_size = TILE_F * TILE_C, tile_chunks = SPLITS * CHUNKS;
  for_each_in_grid(i64{FILTER_TILES} * tile_chunks * step_size, [&](i64 i) {
    const i64 chunk = i / step_size;
    const int filter_tile = chunk / tile_chunks,
              in_step = swizzled<line>(i % step_size * sizeof(DTYPE)) / sizeof(DTYPE);
    const int filter = filter_tile * TILE_F + in_step / TILE_C;
    const int channel = first_channel_of(filter_tile) + chunk % tile_chunks * TILE_C + in_step % TILE_C -
                        filter / group_filters * group_channels;
    const bool exists = filter < FILTERS && channel >= 0 && channel < group_channels;
    DTYPE* to = packed + chunk * chunk_steps * step_size + i % step_size;
    for_each_tap([&](Tap tap) {
      *to = from_float<DTYPE>(
          exists ? to_float(w[filter * filter_size + weight_offset(channel, tap.row, tap.column)]) : 0.0f);
      to += step_size;
    });
  });
}

// ---- Tiles

/// The corner of TILE_N x TILE_H x TILE_W outputs.
struct Tile {
  int image, row, column;

  __device__ int sum_row() const { return row * POOL_STRIDE_H - POOL_PAD_TOP; }
  __device__ int sum_column() const { return column * POOL_STRIDE_W - POOL_PAD_LEFT; }
};

/// A block keeps to one tile of filters. The blocks of a cluster take either SPLITS parts of the channels, or
/// SHARERS neighbouring tiles, for which they load the weights together. A tile past the batch is all zeros.
struct Schedule {
  static constexpr unsigned cluster_size = SPLITS * SHARERS;
  static constexpr unsigned down = ceil_div(OUT_H, TILE_H), across = ceil_div(OUT_W, TILE_W);

  unsigned tiles;
  unsigned split = blockIdx.x % SPLITS, sharer = blockIdx.x % SHARERS;
  unsigned filter_tile = blockIdx.x / cluster_size % FILTER_TILES;

  __device__ explicit Schedule(int batch) : tiles(ceil_div(batch, TILE_N) * down * across) {}

  __device__ unsigned first_of_cluster(unsigned turn) const {
    return (blockIdx.x / (cluster_size * FILTER_TILES) + turn * (gridDim.x / (cluster_size * FILTER_TILES))) *
           SHARERS;
  }
  __device__ bool has(unsigned turn) const {
    return turn == 0 || (SPLITS == 1 && first_of_cluster(turn) < tiles);
  }

  __device__ Tile tile(unsigned turn) const {
    const unsigned index = first_of_cluster(turn) + sharer;
    return {static_cast<int>(index / (down * across) * TILE_N),
            static_cast<int>(index / across % down * TILE_H), static_cast<int>(index % across * TILE_W)};
  }

  /// In x, for the `tap` that opens the plane.
  __device__ TensorMap::Corner corner_of_plane(Tile tile, int chunk, Tap tap) const {
    return {first_channel_of(filter_tile) + (static_cast<int>(split) * CHUNKS + chunk) * TILE_C,
            tile.sum_column() * STRIDE_W - PAD_LEFT + static_cast<int>(tap.column) * DILATION_W,
            tile.sum_row() * STRIDE_H - PAD_TOP + static_cast<int>(tap.row) * DILATION_H, tile.image};
  }
};
