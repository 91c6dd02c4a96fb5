// Where a strip lies, and how a warp gets the words of its window from x.
#pragma once

#include "common/device/blocks/pixel_words.cuh"

constexpr int block_threads = 32 * STRIPS * SPLIT;
constexpr int window_rows = (TILE_H - 1) * STRIDE + FILTER_SIZE;
/// Of the window: those that a lane expands, and those that its two outputs read.
constexpr int own_columns = 2 * STRIDE, read_columns = STRIDE + FILTER_SIZE;
static_assert((FILTER_SIZE == 3 || FILTER_SIZE == 5) &&
                  (TILE_W - 1) * STRIDE + FILTER_SIZE <= 8 * own_columns,
              "a row's taps pair up but for one, and a warp holds a whole row of the window");

struct Strip {
  i64 image;
  int number;     ///< Within the image.
  int top, left;  ///< Its first output.

  __device__ explicit Strip(unsigned index)
      : image(index / (TILES_DOWN * TILES_ACROSS)),
        number(index % (TILES_DOWN * TILES_ACROSS)),
        top(number / TILES_ACROSS * TILE_H),
        left(number % TILES_ACROSS * TILE_W) {}

  __device__ int input_row(int row) const { return top * STRIDE - PAD_TOP + row; }
  __device__ int input_column(int own) const {
    return left * STRIDE - PAD_LEFT + lane_index() / 4 * own_columns + own;
  }

  /// For most rows the compiler knows the answer.
  __device__ bool has_input(int row, int own) const {
    const bool may_be_outside = row < PAD_TOP || (TILES_DOWN - 1) * TILE_H * STRIDE - PAD_TOP + row >= HEIGHT;
    return (!may_be_outside | (static_cast<unsigned>(input_row(row)) < HEIGHT)) &
           (static_cast<unsigned>(input_column(own)) < WIDTH);
  }

  __device__ bool has_row(int row) const {
    return (TILES_DOWN - 1) * TILE_H + row < OUT_H || top + row < OUT_H;
  }
  /// `side` is 0 for the lane's left output, and 1 for its right one.
  __device__ bool has_column(int side) const {
    return lane_index() / 4 * 2 + side < smaller(TILE_W, OUT_W - left);
  }

  /// The number within the image of the lane's first output.
  __device__ int first_output() const { return top * OUT_W + left + lane_index() / 4 * 2; }
};

#ifdef STEM_SIZE
/// Each of a pixel's four lanes has one channel of the image. A word is two neighbouring taps of the stem.
class StripInputs {
  static constexpr int row_words = ceil_div(STEM_SIZE, 2);

 public:
  static constexpr int words = STEM_SIZE * row_words, terms = STEM_SIZE * STEM_SIZE * CHANNELS;
  unsigned at[window_rows][own_columns][words];

  /// The place among a hidden channel's weights of the i-th value in a lane's words, or -1.
  __device__ static int term(int i, int lane) {
    const int row = i / (2 * row_words), column = i % (2 * row_words);
    return i < 2 * words && column < STEM_SIZE && lane % 4 < CHANNELS
               ? (row * STEM_SIZE + column) * CHANNELS + lane % 4
               : -1;
  }

  __device__ StripInputs(const Strip& strip, const DTYPE* x)
      : top_(strip.input_row(0) * STEM_STRIDE - STEM_TOP),
        left_(strip.input_column(0) * STEM_STRIDE - STEM_LEFT - skipped),
        corner_(as_base(x + strip.image * (CHANNELS * IMAGE_H * IMAGE_W) +
                        ((top_ * IMAGE_W + left_) * pixel_step + lane_index() % 4 * channel_step))) {}

  __device__ __forceinline__ void load(const Strip& /*strip*/, int /*slice*/) {
    constexpr int rows = (window_rows - 1) * STEM_STRIDE + STEM_SIZE;
    constexpr int runs = ceil_div(skipped + (own_columns - 1) * STEM_STRIDE + STEM_SIZE, run);
    unsigned loaded[rows][runs];
#pragma unroll
    for (int i = 0; i < rows * runs; ++i) {
      const int row = i / runs, column = i % runs * run;
      const bool is_inside = (lane_index() % 4 < CHANNELS) &
                             (static_cast<unsigned>(left_ + column) < IMAGE_W) &
                             (static_cast<unsigned>(top_ + row) < IMAGE_H);
      loaded[row][i % runs] =
          load_or_zero<2 * run>(corner_ + (row * IMAGE_W + column) * pixel_step, is_inside).at[0];
    }
#pragma unroll
    for (int i = 0; i < window_rows * own_columns * words; ++i) {
      const int row = i / words / own_columns, own = i / words % own_columns, word = i % words;
      const auto& line = loaded[row * STEM_STRIDE + word / row_words];
      const int tap = word % row_words * 2, first = skipped + own * STEM_STRIDE + tap, second = first + 1;
      at[row][own][word] = __byte_perm(line[first / run], tap + 1 < STEM_SIZE ? line[second / run] : 0,
                                       0x5410 + first % run * 0x22 + second % run * 0x2200);
    }
  }

 private:
  /// Two values load at once if every lane's columns lie alike in the image's words.
  static constexpr int run = STEM_PLANAR && STEM_STRIDE == 2 && IMAGE_W % 2 == 0 ? 2 : 1,
                       skipped = STEM_LEFT % run;
  static constexpr int pixel_step = STEM_PLANAR ? 1 : CHANNELS,
                       channel_step = STEM_PLANAR ? IMAGE_H * IMAGE_W : 1;

  int top_, left_;
  const DTYPE* corner_;
};
#else
/// The words of a pixel are all its channels. Without an expansion, they are only one slice's.
class StripInputs {
 public:
  static constexpr int words = EXPANDS ? CHANNELS / 8 : 2, terms = CHANNELS;
  unsigned at[window_rows][own_columns][words];

  /// The place among a hidden channel's weights of the i-th value in a lane's words, or -1.
  __device__ static int term(int i, int lane) {
    return EXPANDS && i < 2 * words ? PixelWords<words>::channel(i / 2, lane) + i % 2 : -1;
  }

  __device__ StripInputs(const Strip& strip, const DTYPE* x)
      : corner_(PixelWords<words>::own(x + strip.image * (HEIGHT * WIDTH * CHANNELS) +
                                       (strip.input_row(0) * WIDTH + strip.input_column(0)) * CHANNELS)) {}

  __device__ __forceinline__ void load(const Strip& strip, int slice) {
    const DTYPE* corner = as_base(corner_ + 16 * slice);
    const bool has_channels = EXPANDS || 16 * slice + lane_index() % 4 * 4 < CHANNELS;
#pragma unroll
    for (int i = 0; i < window_rows * own_columns; ++i) {
      const int row = i / own_columns, own = i % own_columns;
      PixelWords<words>::load(at[row][own], corner + (row * WIDTH + own) * CHANNELS,
                              has_channels & strip.has_input(row, own));
    }
  }

 private:
  const DTYPE* corner_;  ///< The lane's first pixel of the window, which may lie outside the image.
};
#endif
