// Convolution as a product, with the main loop that was included before this file: [pixels, terms] x [terms,
// filters] for each group. The left operand is never stored; its packets are gathered from the images.
//
// With a pool, each output pixel has one row for each sum in its window. So a tile holds whole windows, at
// the price of computing twice what two windows share.
#pragma once

#include "common/device/operand.cuh"
#include "common/device/optional_overlap.cuh"
#include "common/device/sums.cuh"
#include "conv2d/geometry.cuh"

static_assert(sizeof(Offset) == 4, "offsets within an image must fit in 32 bits");

constexpr int window_size = POOL_H * POOL_W;
constexpr int tile_pixels = BLOCK_M / window_size;
constexpr int plane_size = OUT_H * OUT_W;
static_assert(tile_pixels > 0, "a tile must hold a pool window");

/// A tile's output pixels, which run on across rows and images.
struct PixelRange {
  i64 image;       ///< That of the first pixel.
  unsigned first;  ///< Within that image.
  int count;

  __device__ PixelRange(i64 batch, i64 tile)
      : image(tile * tile_pixels / plane_size),
        first(tile * tile_pixels % plane_size),
        count(smaller<i64>(batch * plane_size - tile * tile_pixels, tile_pixels)) {}
};

/// The input that each sum of a tile reads, with the terms in the order of the weights.
class PatchOperand {
 public:
  using Element = DTYPE;
  static constexpr int rows = BLOCK_M, depth = filter_size, vector = VECTOR_A;
  static constexpr bool k_major =
      PACKETS_ALONG_K;  // Otherwise neighbouring threads take neighbouring pixels.
  static_assert(vector == 1 || (k_major && (NHWC ? group_channels : 1) * FILTER_W % vector == 0),
                "a packet lies in one row of the filter");

  struct Row {
    const Element* corner;  ///< Where the filter's first term lies, which may be in the padding.
    int top, left;
  };

  __device__ PatchOperand(const Element* x, int group, PixelRange pixels)
      : image_(x + pixels.image * image_size + input_offset(group * group_channels, 0, 0)), pixels_(pixels) {}

  __device__ Row row(unsigned i) const {
    const unsigned pixel = pixels_.first + smaller<unsigned>(i / window_size, pixels_.count - 1);
    const unsigned in_plane = pixel % plane_size, in_window = i % window_size;
    const int top = window_row(in_plane / OUT_W, in_window / POOL_W) * STRIDE_H - PAD_TOP;
    const int left = window_column(in_plane % OUT_W, in_window % POOL_W) * STRIDE_W - PAD_LEFT;
    return {image_ + pixel / plane_size * image_size + input_offset(0, top, left), top, left};
  }

  __device__ Location<Element> locate(const Row& row, unsigned k) const {
    constexpr unsigned taps = FILTER_H * FILTER_W;
    // If NVRTC 13.0 can see that k comes from the thread's index, it may take k / 16 * 32 for 2 * k.
    if constexpr (k_major) k = opaque(k);
    const unsigned channel = NHWC ? k % group_channels : k / taps, tap = NHWC ? k / group_channels : k % taps;
    const int down = tap / FILTER_W * DILATION_H, across = tap % FILTER_W * DILATION_W;
    const bool present =
        (depth % BLOCK_K == 0 || k < depth) && (!padded || in_image(row.top + down, row.left + across));
    return {row.corner + input_offset(channel, down, across), present};
  }

 private:
  const Element* image_;
  PixelRange pixels_;
};

/// Writes `filters` outputs for each pixel, with neighbouring threads along the innermost axis of y.
/// `y` starts at the tile's `first_filter`.
template <class Tile>
__device__ __forceinline__ void store_outputs(Tile sums, PixelRange pixels, int first_filter, int filters,
                                              Finish finish, Unaliased<OUT_DTYPE> y) {
  constexpr int vector = NHWC ? widest_packet<OUT_DTYPE>(group_filters, BLOCK_N) : 1;
  constexpr unsigned pixel_packets = smaller(BLOCK_N, group_filters) / vector;

  constexpr int unroll = pooled ? 1 : 2;
#pragma unroll unroll
  for (unsigned i = threadIdx.x; i < tile_pixels * pixel_packets; i += THREADS) {
    const int pixel = NHWC ? i / pixel_packets : i % tile_pixels;
    const int filter = NHWC ? i % pixel_packets * vector : i / tile_pixels;
    if (pixel >= pixels.count || filter >= filters) continue;

    const unsigned place = pixels.first + pixel;
    const auto offsets = finish.offsets<vector>(i64{first_filter} + filter);
    const i64 offset = NHWC
                           ? i64{place} * FILTERS + filter
                           : place / plane_size * out_image_size + (filter * plane_size + place % plane_size);
    OperandValues operands[vector];
    finish.load(operands, pixels.image * out_image_size + output_offset(first_filter, 0, 0) + offset);
    Packet<OUT_DTYPE, vector> result;
#pragma unroll
    for (int j = 0; j < vector; ++j) {
      result.at[j] = max_pool([&](int down, int across) {
        const auto values =
            load_packet<vector>(sums.at(pixel * window_size + down * POOL_W + across, filter));
        return finish(values.at[j], to_float(offsets.at[j]), 1, operands[j]);
      });
    }
    store_global_packet(y + pixels.image * out_image_size + offset, result);
  }
}

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_block(i64 batch, Unaliased<const DTYPE> x, const DTYPE* __restrict__ w, Finish::Argument operands,
                 Unaliased<OUT_DTYPE> y) {
  // Blocks that read the same pixels are neighbours, so they meet in L2.
  constexpr unsigned filter_tiles = ceil_div(group_filters, BLOCK_N);
  const int in_group = blockIdx.x % filter_tiles * BLOCK_N;
  const int group = blockIdx.x / filter_tiles % GROUPS;
  const PixelRange pixels(batch, blockIdx.x / filter_tiles / GROUPS);

  const PatchOperand patches(x, group, pixels);
  const MatrixOperand<DTYPE, BLOCK_N, filter_size, true, VECTOR_B> weights(
      w + group * group_filters * filter_size, group_filters, in_group);
  const int filter = group * group_filters + in_group;
  wait_if_overlapping<THREADS>(w, FILTERS * filter_size * sizeof(DTYPE));
  prefetch_operands<NHWC ? Finish::per_output : 0, OUT_DTYPE, BLOCK_N>(
      Finish(operands), pixels.image * out_image_size + i64{pixels.first} * FILTERS + filter, FILTERS,
      pixels.count, group_filters - in_group, threadIdx.x, THREADS);
  const auto sums = BlockProduct::multiply<NHWC>(patches, weights);
  store_outputs(sums, pixels, filter, group_filters - in_group, operands, y + output_offset(filter, 0, 0));
}
