// A convolution of few channels as a product with full tiles.
//
// A row of the product is a patch of the input. Its columns are all the sums behind PATCH_H x PATCH_W outputs
// for TILE_F filters, and the right operand holds each filter at each of those places, with zeros around it.
// Each line of a patch is contiguous in x, so a word of two terms is one aligned load.
//
// Images are cut into bands of BAND_W patches across. The bands of all images are stacked, each with its own
// padding, and their patches are numbered row by row.
#pragma once

#include "common/device/tma.cuh"
#include "conv2d/geometry.cuh"

static_assert(NHWC && GROUPS == 1 && sizeof(DTYPE) == 2 && POOL_PAD_TOP == 0 && POOL_PAD_LEFT == 0,
              "16-bit channels come last, and no pool window hangs over");

// ---- Patches

constexpr unsigned band_patches = PATCH_ROWS * BAND_W;
constexpr unsigned band_lines = (PATCH_ROWS - 1) * STEP_LINES + PATCH_LINES;

struct Patch {
  unsigned band, row, column;

  __device__ explicit Patch(unsigned index)
      : band(index / band_patches), row(index % band_patches / BAND_W), column(index % BAND_W) {}

  /// Its first line in the stack of bands.
  __device__ unsigned line() const { return band * band_lines + row * STEP_LINES; }
};

// ---- Terms

constexpr int patch_words = PATCH_LINES * RUN_WORDS;

/// Where a word of a band's line is kept. Gaps keep neighbouring patches in different banks.
__device__ constexpr int place_in_line(int word) {
  return word + word / STEP_WORDS * GAP_WORDS;
}

/// From a patch's corner to one of its words. A line starts SKEW elements early to align its packets. The
/// words that round up the last step repeat the last one.
__device__ constexpr int place_of_word(int word) {
  word = smaller(word, patch_words - 1);
  return word / RUN_WORDS * PITCH_WORDS + place_in_line(SKEW / 2 + word % RUN_WORDS);
}

// ---- Columns

// They are ordered [PATCH_H][pool_window][LINE_COLUMNS], the last being [PATCH_W][TILE_F] rounded up to 8. So
// a thread has the whole pool window of each of its outputs.
constexpr int pool_window = POOL_H * POOL_W, line_outputs = PATCH_W * TILE_F;
constexpr int columns = PATCH_H * pool_window * LINE_COLUMNS;

/// The right operand is cut into slices of 64 terms, in which a column is a swizzled line of 128 bytes.
constexpr int slice_bytes = 128 * columns, weight_bytes = ceil_div(STEPS, 4) * slice_bytes;

__device__ inline DTYPE weight_at(const DTYPE* w, int filter_tile, int column, int term) {
  const int output = column % LINE_COLUMNS, in_window = column / LINE_COLUMNS % pool_window;
  const int filter = filter_tile * TILE_F + output % TILE_F;
  const int sum_row = column / LINE_COLUMNS / pool_window * POOL_STRIDE_H + in_window / POOL_W;
  const int sum_column = output / TILE_F * POOL_STRIDE_W + in_window % POOL_W;
  const int element = term % (2 * RUN_WORDS) - SKEW % 2;
  const int down = term / (2 * RUN_WORDS) - sum_row * STRIDE_H,
            across = element / CHANNELS - sum_column * STRIDE_W;

  const auto is_tap = [](int at, int dilation, int size) {
    return at >= 0 && at % dilation == 0 && at / dilation < size;
  };
  if (output >= line_outputs || filter >= FILTERS || element < 0 || !is_tap(down, DILATION_H, FILTER_H) ||
      !is_tap(across, DILATION_W, FILTER_W))
    return from_float<DTYPE>(0.0f);
  return w[filter * filter_size + weight_offset(element % CHANNELS, down / DILATION_H, across / DILATION_W)];
}

/// Writes the right operand of each tile of filters as shared memory will hold it.
__global__ void conv2d_pack_patch_weights(const DTYPE* __restrict__ w, DTYPE* __restrict__ packed) {
  for (i64 i = i64{blockIdx.x} * blockDim.x + threadIdx.x; i < i64{FILTER_TILES} * weight_bytes / 2;
       i += i64{gridDim.x} * blockDim.x) {
    const int byte = swizzled<128>(2 * i % weight_bytes);
    packed[i] = weight_at(w, 2 * i / weight_bytes, byte % slice_bytes / 128,
                          byte / slice_bytes * 64 + byte % 128 / 2);
  }
}
