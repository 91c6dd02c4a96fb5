// A convolution of few channels, and then a max pool whose windows of 3 x 3 are 2 apart. The patches are
// single pixels, and see the layer without its pool.
//
// A block makes TILE_H rows of 7 x TEAM_WARPS outputs. Each warp walks down 16 columns of sums, and keeps the
// largest value of each column in registers. Four lanes have the first two columns of a window, and get its
// third from the next four, so the warp's last four lanes only serve the others.
#include "common/device/optional_overlap.cuh"
#include "conv2d/patch/lines.cuh"
#include "conv2d/patch/wgmma.cuh"

static_assert(LATE_POOL_H == 3 && LATE_POOL_W == 3 && LATE_STRIDE_H == 2 && LATE_STRIDE_W == 2,
              "neighbouring windows share one row or column");
static_assert(NHWC && sizeof(OUT_DTYPE) == 2 && FILTERS % 8 == 0 && TILE_F % 32 == 0 && PACKET_COLUMNS,
              "a lane writes packets of 8 filters");
static_assert(!ODD_ROWS && GAP_WORDS == 0, "lines are copied as they are");

constexpr int warp_outputs = 7, lane_pairs = TILE_F / 8;
static_assert(BAND_W == 2 * warp_outputs * TEAM_WARPS, "a band is as wide as a block's outputs");
static_assert(weight_bytes + ((2 * TILE_H * STEP_LINES + PATCH_LINES) * LINE_RUNS) * PITCH_WORDS * 4 <=
                  SHARED_BYTES,
              "too little shared memory");

using Pair = Select<is_same<OUT_DTYPE, f16>, __half2, __nv_bfloat162>::Type;

/// A lane's filters in its two columns. Rounding never swaps two values, so they are pooled after it.
struct Columns {
  Pair first[lane_pairs], second[lane_pairs];

  __device__ __forceinline__ void keep_larger(const Columns& other) {
#pragma unroll
    for (int i = 0; i < lane_pairs; ++i) {
      first[i] = __hmax2_nan(first[i], other.first[i]);
      second[i] = __hmax2_nan(second[i], other.second[i]);
    }
  }
};

/// A place in the pool's padding is moved to the edge, which is in the same window.
template <int Length>
__device__ __forceinline__ int clamped(int place) {
  return larger(0, smaller(place, Length - 1));
}

class Walker {
 public:
  /// `lines` are those of `band`.
  __device__ Walker(const unsigned* lines, int band, int first_filter, Finish finish)
      : finish_(finish),
        out_column_((band * TEAM_WARPS + threadIdx.x / 32) * warp_outputs + threadIdx.x % 32 / 4),
        filter_(first_filter + threadIdx.x % 4 * 8) {
#pragma unroll
    for (int i = 0; i < 2; ++i)
      corners_[i] = lines + (clamped<CONV_W>(2 * out_column_ - LATE_PAD_W + i) - band * BAND_W) * STEP_WORDS;
#pragma unroll
    for (int i = 0; i < 2 * lane_pairs; ++i)
      biases_[i] = finish.offset(smaller(filter_ + i / 8 * 32 + i % 8, FILTERS - 1));
  }

  /// Of the sums in this row of the tile.
  __device__ __forceinline__ Columns convolve(int row) const {
    const int down = row * (STEP_LINES * LINE_RUNS * PITCH_WORDS);
    // wgmma ignores these zeros. Without them, ptxas 13.0 takes one row's sums for another's.
    StripSums sums = {};
    multiply_from<Wgmma, 0>(sums, corners_[0] + down, corners_[1] + down);
    const auto finished = [&](int i, int half) {
      const auto one = [&](int j) {
        return finish_.with_merged_relu(sums[4 * i + 2 * half + j], biases_[2 * i + j]);
      };
      return same_bits<Pair>(pair_from_floats<OUT_DTYPE>(one(0), one(1)));
    };
    Columns values;
#pragma unroll
    for (int i = 0; i < lane_pairs; ++i) {
      values.first[i] = finished(i, 0);
      values.second[i] = finished(i, 1);
    }
    return values;
  }

  /// Pools across the columns, into the row of y at `line`.
  __device__ __forceinline__ void store(OUT_DTYPE* line, const Columns& best) const {
    const bool has_column = threadIdx.x % 32 / 4 < warp_outputs && out_column_ < LATE_OUT_W;
#pragma unroll
    for (int packet = 0; packet < lane_pairs / 4; ++packet) {
      Packet<Pair, 4> outputs;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const Pair first = best.first[4 * packet + j];
        const auto third = same_bits<Pair>(__shfl_down_sync(~0U, same_bits<unsigned>(first), 4));
        outputs.at[j] = __hmax2_nan(__hmax2_nan(first, best.second[4 * packet + j]), third);
      }
      const int filter = filter_ + 32 * packet;
      store_global_packet_if(has_column && (FILTERS % TILE_F == 0 || filter < FILTERS),
                             line + (out_column_ * FILTERS + filter),
                             same_bits<Packet<OUT_DTYPE, 8>>(outputs));
    }
  }

 private:
  Finish finish_;
  int out_column_, filter_;
  const unsigned* corners_[2];
  float biases_[2 * lane_pairs];
};

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_patch_sliding(const DTYPE* x, const DTYPE* __restrict__ packed, Finish::Argument bias,
                         OUT_DTYPE* y) {
  unsigned index = blockIdx.x;
  const int filter_tile = next_digit<FILTER_TILES>(index), band = next_digit<BANDS>(index);
  const int out_row = next_digit<ceil_div(LATE_OUT_H, TILE_H)>(index) * TILE_H;
  const unsigned image = index;
  const auto row_at = [&](int step) { return clamped<CONV_H>(2 * out_row - LATE_PAD_H + step); };
  const int steps = 2 * smaller(TILE_H, LATE_OUT_H - out_row) + 1;

  unsigned* const stage = reinterpret_cast<unsigned*>(shared_memory() + weight_bytes);
  const auto lines_until = [&](int step) {
    const auto patch_at = [&](int row) { return Patch((band * PATCH_ROWS + row) * BAND_W); };
    return Lines(stage, x + image * image_size, patch_at(row_at(0)), patch_at(row_at(step)));
  };
  request_weights(shared_memory(), packed, filter_tile);
  const Walker walker(stage, band, filter_tile * TILE_F, bias);
  wait_if_overlapping();

  // The first window starts while the lines of the others are on their way.
  const Lines head = lines_until(2);
  head.request(nullptr);
  commit_copies();
  if (TILE_H > 1) lines_until(steps - 1).without(head).request(nullptr);
  commit_copies();
  wait_for_copies<1>();
  Wgmma::publish_weights();
  __syncthreads();

  constexpr i64 line_size = i64{LATE_OUT_W} * FILTERS;
  OUT_DTYPE* line = y + (i64{image} * LATE_OUT_H + out_row) * line_size;
  Columns best = walker.convolve(0);
#pragma unroll 1
  for (int step = 1; step < steps; step += 2, line += line_size) {
    if (step == 3) {
      wait_for_copies<0>();
      __syncthreads();
    }
    best.keep_larger(walker.convolve(row_at(step) - row_at(0)));
    const Columns shared_row = walker.convolve(row_at(step + 1) - row_at(0));
    best.keep_larger(shared_row);
    walker.store(line, best);
    best = shared_row;
  }
}
