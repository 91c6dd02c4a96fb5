// A convolution of few channels as a product with full tiles.
//
// A row of the product is a patch of the input. Its columns are all the sums behind PATCH_H x PATCH_W outputs
// for TILE_F filters, and the right operand holds each filter at each of those places, with zeros around it.
// A line of a patch is one run of x, or in NCHW one for each channel, so two terms are one aligned word.
//
// Images are cut into bands of BAND_W patches across. The bands of all images are stacked, each with its own
// padding, and their patches are numbered row by row.
#pragma once

#include "common/device/tma.cuh"
#include "conv2d/geometry.cuh"

static_assert(GROUPS == 1 && sizeof(DTYPE) == 2 && POOL_PAD_TOP == 0 && POOL_PAD_LEFT == 0,
              "one group of 16-bit channels, and no pool window that hangs over");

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

constexpr int run_channels = CHANNELS / LINE_RUNS;
constexpr int line_words = LINE_RUNS * RUN_WORDS, patch_words = PATCH_LINES * line_words;

/// Where a word of a band's run is kept. Gaps keep neighbouring patches in different banks.
__device__ constexpr int place_in_run(int word) {
  return word + word / STEP_WORDS * GAP_WORDS;
}

/// From a patch's corner to one of its words. A run starts SKEW elements early to align its packets. The
/// words that round up the last step repeat the last one.
__device__ constexpr int place_of_word(int word) {
  word = smaller(word, patch_words - 1);
  return word / RUN_WORDS * PITCH_WORDS + place_in_run(SKEW / 2 + word % RUN_WORDS);
}

// ---- Columns

// They are ordered [PATCH_H][POOL_H][POOL_W][LINE_COLUMNS], so a thread has the whole pool window of each of
// its outputs. The last axis has PATCH_W x TILE_F outputs in the order of y, rounded up to 8.
constexpr int pool_window = POOL_H * POOL_W, line_outputs = PATCH_W * TILE_F;
constexpr int columns = PATCH_H * pool_window * LINE_COLUMNS;

/// A lane's sums are pairs of columns. With PACKET_COLUMNS, four of its pairs are 8 neighbouring filters.
__device__ constexpr int filter_of(int output) {
  if (PACKET_COLUMNS) return output / 32 * 32 + output % 8 / 2 * 8 + output % 32 / 8 * 2 + output % 2;
  return NHWC ? output % TILE_F : output / PATCH_W;
}
__device__ constexpr int pixel_of(int output) {
  return NHWC ? output / TILE_F : output % PATCH_W;
}

/// The line of the patch under the top of a column's filter.
__device__ constexpr int top_of(int column) {
  const int row = column / (POOL_W * LINE_COLUMNS);
  return (row / POOL_H * POOL_STRIDE_H + row % POOL_H) * STRIDE_H;
}

struct Span {
  int begin, end;

  bool operator==(const Span&) const = default;
};

/// The columns that a step multiplies. TRIM leaves out those whose filters lie above or below its lines.
__device__ constexpr Span span_of(int step) {
  const int first_line = 8 * step / line_words, last_line = (8 * step + 7) / line_words;
  Span span{columns, 0};
  for (int column = 0; column < columns; column += 8) {
    if (top_of(column) <= last_line && top_of(column) + (FILTER_H - 1) * DILATION_H >= first_line)
      span = {smaller(span.begin, column), column + 8};
  }
  return TRIM && span.end > 0 ? span : Span{0, columns};
}

/// The right operand is cut into slices of 64 terms, in which a column is a swizzled line of 128 bytes.
constexpr int slice_bytes = 128 * columns, weight_bytes = ceil_div(STEPS, 4) * slice_bytes;

__device__ inline DTYPE weight_at(const DTYPE* w, int filter_tile, int column, int term) {
  const int output = column % LINE_COLUMNS, filter = filter_tile * TILE_F + filter_of(output);
  const int left = (pixel_of(output) * POOL_STRIDE_W + column / LINE_COLUMNS % POOL_W) * STRIDE_W;
  const int run = term / (2 * RUN_WORDS), element = term % (2 * RUN_WORDS) - SKEW % 2;
  const int down = run / LINE_RUNS - top_of(column), across = element / run_channels - left;
  const int channel = X_NHWC ? element % CHANNELS : run % CHANNELS;

  const auto is_tap = [](int at, int dilation, int size) {
    return at >= 0 && at % dilation == 0 && at / dilation < size;
  };
  if (output >= line_outputs || filter >= FILTERS || element < 0 || !is_tap(down, DILATION_H, FILTER_H) ||
      !is_tap(across, DILATION_W, FILTER_W))
    return from_float<DTYPE>(0.0f);
  return w[filter * filter_size + weight_offset(channel, down / DILATION_H, across / DILATION_W)];
}

/// Writes the right operand of each tile of filters as shared memory will hold it.
__global__ void conv2d_pack_patch_weights(const DTYPE* __restrict__ w, DTYPE* __restrict__ packed) {
  for_each_in_grid(i64{FILTER_TILES} * weight_bytes / 2, [&](i64 i) {
    const int byte = swizzled<128>(2 * i % weight_bytes);
    packed[i] = weight_at(w, 2 * i / weight_bytes, byte % slice_bytes / 128,
                          byte / slice_bytes * 64 + byte % 128 / 2);
  });
}
