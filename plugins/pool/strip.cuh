// A thread pools VECTOR channels of STRIP windows, one below the other. It reduces each row of pixels once,
// for all the windows that share it. Either layout is [planes, HEIGHT, WIDTH, depth].
#pragma once

#include "common/device/values.cuh"

constexpr int depth = NHWC ? CHANNELS : 1, strips = ceil_div(OUT_H, STRIP);
static_assert(depth % VECTOR == 0, "a packet lies within one pixel");
static_assert(STRIP == 1 || DILATION_H == 1, "the rows of a strip are evenly spaced");

/// The windows along one axis.
template <int Inputs, int Outputs, int Size, int Stride, int Dilation, int Before, int After>
struct Windows {
  static constexpr bool stick_out =
      Before > 0 || i64{Outputs - 1} * Stride + i64{Size - 1} * Dilation >= Inputs;

  __device__ static int start(int output) { return output * Stride - Before; }

  /// A tap outside the image reads the nearest pixel, which takes no branch.
  __device__ static int nearest(int place) {
    return stick_out ? larger(0, smaller(place, Inputs - 1)) : place;
  }

  /// A maximum may take that pixel twice, if it lies in the window.
  __device__ static bool counts(int place) {
    return !stick_out || (IS_MAX && Dilation == 1) || static_cast<unsigned>(place) < Inputs;
  }

  __device__ static float divisor(int output) {
    if (!stick_out) return Size;
    const auto taps_before = [&](int end) {
      return smaller<unsigned>(ceil_div<unsigned>(larger(end - start(output), 0), Dilation), Size);
    };
    return COUNTS_PADDING ? taps_before(Inputs + After) : taps_before(Inputs) - taps_before(0);
  }
};
using Rows = Windows<HEIGHT, OUT_H, SIZE_H, STRIDE_H, DILATION_H, PAD_TOP, PAD_BOTTOM>;
using Columns = Windows<WIDTH, OUT_W, SIZE_W, STRIDE_W, DILATION_W, PAD_LEFT, PAD_RIGHT>;

using Pixel = Packet<DTYPE, VECTOR>;

/// A reduction in f32.
template <class Reduction>
struct WidePartial {
  Values<VECTOR> values = filled_with<VECTOR>(Reduction::start());

  __device__ static WidePartial of(Pixel pixel) { return {widened(pixel)}; }

  __device__ __forceinline__ void add(const WidePartial& other, bool counts) {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i)
      values.at[i] = counts ? Reduction::of(values.at[i], other.values.at[i]) : values.at[i];
  }

  __device__ Pixel finish(float share) {
#pragma unroll
    for (float& value : values.at) value = IS_MAX ? value : value * share;
    return narrowed<DTYPE>(values);
  }
};

/// A maximum of 16-bit elements, two to an instruction.
template <class Element, int Count>
struct PairedPartial {
  using Pairs = Packet<typename Select<is_same<Element, f16>, __half2, __nv_bfloat162>::Type, Count / 2>;
  Pairs pairs = same_bits<Pairs>(narrowed<Element>(filled_with<Count>(minus_infinity())));

  __device__ static PairedPartial of(Pixel pixel) { return {same_bits<Pairs>(pixel)}; }

  __device__ __forceinline__ void add(const PairedPartial& other, bool counts) {
#pragma unroll
    for (int i = 0; i < Count / 2; ++i)
      pairs.at[i] = counts ? __hmax2_nan(pairs.at[i], other.pairs.at[i]) : pairs.at[i];
  }

  __device__ Pixel finish(float /*share*/) {
    return same_bits<Pixel>(pairs);
  }
};

using Partial = Select<IS_MAX && sizeof(DTYPE) == 2 && VECTOR % 2 == 0, PairedPartial<DTYPE, VECTOR>,
                       WidePartial<Select<IS_MAX, Largest, Sum>::Type>>::Type;

__device__ inline i64 task_count(i64 batch) {
  return batch * (CHANNELS / VECTOR) * strips * OUT_W;
}

template <class Index>
__device__ __forceinline__ void pool_strip(Index task, const DTYPE* x, DTYPE* y) {
  const auto take = [&task](int count) {
    const auto digit = static_cast<int>(task % count);
    task /= count;
    return digit;
  };
  const int channel = take(depth / VECTOR) * VECTOR, out_x = take(OUT_W), first_y = take(strips) * STRIP;
  const Index plane = task;

  constexpr int rows = (STRIP - 1) * STRIDE_H + SIZE_H;
  constexpr int column_unroll = smaller(SIZE_W, 16), row_unroll = smaller(rows, 64 / column_unroll);
  Partial totals[STRIP];
#pragma unroll row_unroll
  for (int r = 0; r < rows; ++r) {
    const int row = Rows::start(first_y) + r * DILATION_H;
    // The last strip may reach below the last window.
    const int nearest = OUT_H % STRIP == 0 ? Rows::nearest(row) : smaller(Rows::nearest(row), HEIGHT - 1);
    const DTYPE* line = x + ((plane * HEIGHT + nearest) * WIDTH * depth + channel);
    Partial across;
#pragma unroll column_unroll
    for (int c = 0; c < SIZE_W; ++c) {
      const int column = Columns::start(out_x) + c * DILATION_W;
      const Pixel pixel = load_packet<VECTOR>(line + static_cast<Index>(Columns::nearest(column)) * depth);
      across.add(Partial::of(pixel), Columns::counts(column));
    }
#pragma unroll
    for (int s = 0; s < STRIP; ++s)
      totals[s].add(across, r >= s * STRIDE_H && r - s * STRIDE_H < SIZE_H && Rows::counts(row));
  }
#pragma unroll
  for (int s = 0; s < STRIP; ++s) {
    if (OUT_H % STRIP != 0 && first_y + s >= OUT_H) break;
    const float share = 1 / (Rows::divisor(first_y + s) * Columns::divisor(out_x));
    store_global_packet(y + (((plane * OUT_H + first_y + s) * OUT_W + out_x) * depth + channel),
                        totals[s].finish(share));
  }
}
