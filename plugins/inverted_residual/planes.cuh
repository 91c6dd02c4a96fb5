// A tile's input to the depthwise filter, in shared memory. `PlaneLayout` in planes.hpp sizes it.
//
// A slice is 16 channels, and has a region of its own. The region holds four planes of [row][column][4].
// Plane p has the channels 2p, 2p + 1, 8 + 2p and 9 + 2p, which one lane of an mma holds together.
// Once the slice is filtered, its outputs take the planes' place, as two halves of [pixel][8].
#pragma once

#include "common/device/blocks/values.cuh"

constexpr int tile_pixels = TILE_H * TILE_W;

/// The offset in a plane of a pixel of the tile's window. The skew spreads the bands over the banks.
__device__ constexpr int place_in_plane(int row, int column) {
  return row * PITCH_BYTES + row / (STRIP * STRIDE) * SKEW_BYTES + 8 * column;
}

/// The offset in a region of 8 channels of an output.
__device__ constexpr int place_of_output(int half, int pixel) {
  return half * HALF_BYTES + 16 * pixel;
}

/// The part of a tile's window that lies in the image, along one axis. The rest is padding.
struct Span {
  int first_output, first_input;
  int before, length;

  __device__ Span(int tile, int tile_length, int image_length, int padding)
      : first_output(tile * tile_length) {
    const int start = first_output * STRIDE - padding;
    first_input = larger(start, 0);
    before = first_input - start;
    length = smaller(start + (tile_length - 1) * STRIDE + FILTER_SIZE, image_length) - first_input;
  }
};

struct Tile {
  i64 image;
  unsigned number;  ///< Within the image.
  Span down, across;
  unsigned
      per_row;  ///< Just over 2^22 / across.length. Dividing in floats saves every thread 20 instructions.

  __device__ explicit Tile(unsigned index)
      : image(index / (TILES_DOWN * TILES_ACROSS)),
        number(index % (TILES_DOWN * TILES_ACROSS)),
        down(number / TILES_ACROSS, TILE_H, HEIGHT, PAD_TOP),
        across(number % TILES_ACROSS, TILE_W, WIDTH, PAD_LEFT),
        per_row(static_cast<unsigned>(0x1p22f * activation::reciprocal(across.length)) + 2) {}

  /// The window's pixels that lie in the image. They are numbered row by row.
  __device__ int inputs() const { return down.length * across.length; }

  struct Input {
    int row, column;
  };
  /// Counted from the first input. The product is exact for the few thousand pixels of a window.
  __device__ Input input(int pixel) const {
    const int row = pixel * per_row >> 22;
    return {row, pixel - row * across.length};
  }

  __device__ int place_of(Input at) const {
    return place_in_plane(down.before + at.row, across.before + at.column);
  }

  __device__ const DTYPE* address_of(const DTYPE* x, Input at) const {
    const DTYPE* first = x + ((image * HEIGHT + down.first_input) * WIDTH + across.first_input) * CHANNELS;
    return first + (at.row * WIDTH + at.column) * CHANNELS;
  }

  __device__ bool has_output(int row, int column) const {
    return (OUT_H % TILE_H == 0 || down.first_output + row < OUT_H) &&
           (OUT_W % TILE_W == 0 || across.first_output + column < OUT_W);
  }

  /// The number of an output within the image.
  __device__ int output(int row, int column) const {
    return (down.first_output + row) * OUT_W + across.first_output + column;
  }
};

/// One warp writes zeros wherever the filter reads a region and the tile has no input.
__device__ __forceinline__ void clear_padding(char* region, const Tile& tile) {
  constexpr int rows = (TILE_H - 1) * STRIDE + FILTER_SIZE, columns = PITCH_BYTES / 8;
  char* plane = region + lane_index() % 4 * PLANE_BYTES;
  const int first = lane_index() / 4;
#pragma unroll 1
  for (int i = 0; i < rows - tile.down.length; ++i) {
    const int row = i < tile.down.before ? i : i + tile.down.length;
#pragma unroll
    for (int column = 0; column < columns; column += 8)
      if (first + column < columns) as<uint2>(plane + place_in_plane(row, first + column)) = {};
  }
#pragma unroll 1
  for (int i = 0; i < columns - tile.across.length; ++i) {
    const int column = i < tile.across.before ? i : i + tile.across.length;
#pragma unroll
    for (int row = 0; row < rows; row += 8)
      if (first + row < rows) as<uint2>(plane + place_in_plane(first + row, column)) = {};
  }
}

/// The block fills its regions straight from x, from `first_slice` on. Channels past the end are zeros.
__device__ __forceinline__ void load_planes(char* regions, const Tile& tile, const DTYPE* x,
                                            int first_slice) {
  // A thread keeps to one chunk of channels, and has several pixels in flight.
  constexpr int chunks = 2 * SLICES, pixels_at_once = 32 * WARPS / chunks;
  constexpr int turns = ceil_div(MOST_INPUTS, pixels_at_once),
                in_flight = ceil_div(turns, ceil_div(turns, 10));
  static_assert(pixels_at_once > 0, "each chunk needs a thread");
  const int chunk = threadIdx.x % chunks, channel = 16 * first_slice + 8 * chunk;
  char* planes = regions + chunk / 2 * REGION_BYTES + chunk % 2 * 4;
  const int inputs = threadIdx.x < chunks * pixels_at_once ? tile.inputs() : 0;
#pragma unroll 1
  for (int first = threadIdx.x / chunks; first < inputs; first += in_flight * pixels_at_once) {
    Packet<unsigned, 4> words[in_flight];
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int pixel = first + i * pixels_at_once;
      words[i] = load_or_zero<16>(tile.address_of(x, tile.input(pixel)) + channel,
                                  pixel < inputs && channel < CHANNELS);
    }
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      const int pixel = first + i * pixels_at_once;
      char* place = planes + tile.place_of(tile.input(pixel));
#pragma unroll
      for (int plane = 0; plane < 4; ++plane)
        if (pixel < inputs) as<unsigned>(place + plane * PLANE_BYTES) = words[i].at[plane];
    }
  }
}
