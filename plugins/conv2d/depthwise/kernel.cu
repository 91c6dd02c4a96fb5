// Depthwise convolution in NHWC, with a window that slides down the image in registers.
//
// A thread keeps the weights of THREAD_F neighbouring filters, and walks down a strip of THREAD_H x THREAD_W
// outputs. Each step reads the next row of inputs (several, with a stride), adds it to every row of sums that
// it reaches, and stores the row that is then complete. So an input is loaded and converted once in a strip.
// Lanes run across the channels and on into the next strip. Loads are issued DEPTH steps ahead.
//
// With a dilation, a strip's outputs are SPACING apart, so that they still share their inputs. Counted in
// taps, each is then SHIFT further on than the one before.
#include "common/device/optional_overlap.cuh"
#include "conv2d/geometry.cuh"
#include "conv2d/raw_packet.cuh"

static_assert(NHWC && X_NHWC && sizeof(Offset) == 4,
              "it needs NHWC, and offsets within an image that fit in 32 bits");
static_assert(group_channels == 1 && !pooled, "a filter must have one channel, and no pool after it");
static_assert(FILTERS % THREAD_F == 0 && (THREAD_F % group_filters == 0 || group_filters % THREAD_F == 0),
              "a thread's filters must be whole groups, or lie in one");

constexpr int thread_channels = ceil_div(THREAD_F, group_filters);
constexpr int step_rows = smaller(SHIFT_H, FILTER_H), step_columns = (THREAD_W - 1) * SHIFT_W + FILTER_W;
/// Steps from an output's first to its last.
constexpr int lag = (FILTER_H - 1) / SHIFT_H;

using Inputs = RawPacket<DTYPE, thread_channels>[step_rows][step_columns];
using Sums = float[THREAD_W][THREAD_F];

/// The first output of the `index`-th strip along an axis.
template <int Spacing, int Length>
__device__ constexpr int strip_start(int index) {
  return index / Spacing * Spacing * Length + index % Spacing;
}

class Strip {
 public:
  __device__ __forceinline__ Strip(const DTYPE* x, OUT_DTYPE* y, const float* packed, Finish finish,
                                   unsigned index)
      : first_output_(y), finish_(finish) {
    zeros_ = reinterpret_cast<const DTYPE*>(packed + ZEROS_START);
    filter_ = next_digit<FILTERS / THREAD_F>(index) * THREAD_F;
    column_ = strip_start<SPACING_W, THREAD_W>(next_digit<STRIPS_ACROSS>(index));
    row_ = strip_start<SPACING_H, THREAD_H>(next_digit<STRIPS_DOWN>(index));
    x_ = x + index * image_size + input_offset(filter_ / group_filters, top(), left());
    y_ = y + index * out_image_size + output_offset(filter_, row_, column_);
    // Or each step would work these out again.
    asm("" : "+l"(x_), "+l"(y_));
    __builtin_assume(__isGlobal(y_));
  }

  __device__ __forceinline__ void load_weights(const float* packed) {
#pragma unroll
    for (int tap = 0; tap < FILTER_H * FILTER_W; ++tap) {
      weights_[tap] = load_packet<THREAD_F>(packed + tap * FILTERS + filter_);
    }
#pragma unroll
    for (int f = 0; f < THREAD_F; ++f)
      bias_[f] = HAS_BIAS ? to_float(finish_.offsets<THREAD_F>(filter_).at[f]) : 0.0f;
  }

  /// A row of padding is read from a row of zeros, so the columns' tests are the same at every step.
  __device__ __forceinline__ void request(Inputs& inputs, int step) const {
    constexpr int last_left = last_column * STRIDE_W - PAD_LEFT;
#pragma unroll
    for (int i = 0; i < step_rows; ++i) {
      const int down = (step * SHIFT_H + i) * DILATION_H;
      const bool has_row = static_cast<unsigned>(top() + down) < HEIGHT;
      const DTYPE* const row = has_row ? x_ + i64{down} * (WIDTH * CHANNELS) : zeros_;
#pragma unroll
      for (int j = 0; j < step_columns; ++j) {
        const int across = j * DILATION_W;
        inputs[i][j].load(row + i64{across} * CHANNELS,
                          is_inside<WIDTH>(left() + across, across - PAD_LEFT, across + last_left));
      }
    }
  }

  /// Takes a step's inputs, and asks for later ones in their place.
  __device__ __forceinline__ void advance(Inputs& inputs, int step, bool completes_row) {
    float values[step_rows][step_columns][thread_channels];
#pragma unroll
    for (int i = 0; i < step_rows * step_columns; ++i) {
#pragma unroll
      for (int c = 0; c < thread_channels; ++c) {
        values[i / step_columns][i % step_columns][c] = inputs[i / step_columns][i % step_columns][c];
      }
    }
    request(inputs, step + DEPTH);

    // Each row of sums moves up by one. That is free, as a multiply-add can write to another register.
#pragma unroll
    for (int age = lag; age >= 0; --age) {
#pragma unroll
      for (int j = 0; j < THREAD_W; ++j) {
#pragma unroll
        for (int f = 0; f < THREAD_F; ++f) sums_[age][j][f] = age > 0 ? sums_[age - 1][j][f] : bias_[f];
      }
#pragma unroll
      for (int i = 0; i < step_rows; ++i) {
        if (age * SHIFT_H + i < FILTER_H) accumulate(sums_[age], values[i], age * SHIFT_H + i);
      }
    }
    if (completes_row) store(sums_[lag], step - lag);
  }

 private:
  static constexpr int last_column = strip_start<SPACING_W, THREAD_W>(STRIPS_ACROSS - 1);

  __device__ int top() const {
    return row_ * STRIDE_H - PAD_TOP;
  }
  __device__ int left() const {
    return column_ * STRIDE_W - PAD_LEFT;
  }

  __device__ __forceinline__ void accumulate(Sums& sums, const float (&values)[step_columns][thread_channels],
                                             int filter_row) const {
#pragma unroll
    for (int s = 0; s < FILTER_W; ++s) {
#pragma unroll
      for (int f = 0; f < THREAD_F; ++f) {
        const float weight = weights_[filter_row * FILTER_W + s].at[f];
#pragma unroll
        for (int j = 0; j < THREAD_W; ++j) {
          sums[j][f] = fmaf(values[j * SHIFT_W + s][f / group_filters], weight, sums[j][f]);
        }
      }
    }
  }

  __device__ __forceinline__ void store(const Sums& sums, int i) const {
    const int down = i * SPACING_H;
    const bool has_row = OUT_H % (SPACING_H * THREAD_H) == 0 || row_ + down < OUT_H;
    OUT_DTYPE* const row = y_ + i64{down} * (OUT_W * FILTERS);
#pragma unroll
    for (int j = 0; j < THREAD_W; ++j) {
      const int across = j * SPACING_W;
      const bool exists = has_row & is_inside<OUT_W>(column_ + across, across, last_column + across);
      OperandValues operands[THREAD_F];
      finish_.load(operands, exists ? row + i64{across} * FILTERS - first_output_ : 0);
      const auto output = [&](int f) { return finish_(sums[j][f], operands[f]); };
      Packet<OUT_DTYPE, THREAD_F> outputs;
      if constexpr (THREAD_F == 1) outputs.at[0] = from_float<OUT_DTYPE>(output(0));
#pragma unroll
      for (int f = 1; f < THREAD_F; f += 2) {
        store_packet(outputs.at + f - 1, pair_from_floats<OUT_DTYPE>(output(f - 1), output(f)));
      }
      if (exists) store_global_packet(row + i64{across} * FILTERS, outputs);
    }
  }

  const DTYPE *x_, *zeros_;
  OUT_DTYPE *y_, *first_output_;
  Finish finish_;
  int filter_, row_, column_;
  Packet<float, THREAD_F> weights_[FILTER_H * FILTER_W];
  float bias_[THREAD_F];
  Sums sums_[lag + 1] = {};  ///< By the steps since their first.
};

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_depthwise(i64 batch, const DTYPE* x, const float* packed, Finish::Argument operands,
                     OUT_DTYPE* y) {
  const unsigned index = blockIdx.x * THREADS + threadIdx.x;
  if (index >= batch * (FILTERS / THREAD_F * STRIPS_ACROSS * STRIPS_DOWN)) return;
  Strip strip(x, y, packed, operands, index);
  if constexpr (OVERLAP) strip.load_weights(packed);
  wait_if_overlapping();
  Inputs inputs[DEPTH];
#pragma unroll
  for (int step = 0; step < DEPTH; ++step) strip.request(inputs[step], step);
  if constexpr (!OVERLAP) strip.load_weights(packed);
  __syncwarp();  // Keeps those loads here, so that all their waits overlap.

  // The first and last steps are unrolled, so the compiler drops their work for rows outside the strip.
  constexpr int loop_end = lag + larger(THREAD_H - lag, 0) / DEPTH * DEPTH;
#pragma unroll
  for (int step = 0; step < lag; ++step) strip.advance(inputs[step % DEPTH], step, false);
#pragma unroll 1
  for (int step = lag; step < loop_end; step += DEPTH) {
#pragma unroll
    for (int i = 0; i < DEPTH; ++i) strip.advance(inputs[(lag + i) % DEPTH], step + i, true);
  }
#pragma unroll
  for (int step = loop_end; step < THREAD_H + lag; ++step) strip.advance(inputs[step % DEPTH], step, true);
}

/// Rewrites w as f32 [FILTER_H][FILTER_W][FILTERS], and adds a row of zeros as wide as a strip.
__global__ void conv2d_pack_taps(const DTYPE* __restrict__ w, float* __restrict__ packed) {
  for_each_in_grid(PACKED_SIZE, [&](i64 i) {
    packed[i] = i < filter_size * FILTERS ? to_float(w[i % FILTERS * filter_size + i / FILTERS]) : 0.0f;
  });
}
