// Direct convolution in NCHW, with inputs that go from L1 straight to registers and no barrier in its loop.
//
// A thread makes THREAD_H x THREAD_W outputs of THREAD_F filters. Lanes follow each other along the rows, and
// on into the next rows and images, so that loads and stores coalesce and no lane idles at an edge. A warp's
// lanes share their filters, whose weights are broadcast from shared memory. WARPS_F warps of a block take
// the same pixels, with different filters.
//
// The loop's step is STEP_H x STEP_W taps of one channel: a whole filter, or one of its rows or columns.
#include "common/device/optional_overlap.cuh"
#include "conv2d/geometry.cuh"
#include "conv2d/raw_packet.cuh"

static_assert(!NHWC && !X_NHWC && sizeof(Offset) == 4,
              "it needs NCHW, and offsets within an image that fit in 32 bits");
static_assert(POOL_PAD_TOP == 0 && POOL_PAD_LEFT == 0, "every sum of a pool window must exist");
static_assert(FILTER_H % STEP_H == 0 && FILTER_W % STEP_W == 0, "steps must divide the filter");

constexpr int row_tiles = ceil_div(OUT_H, THREAD_H), column_tiles = ceil_div(OUT_W, THREAD_W);
constexpr int group_tiles = ceil_div(group_filters, THREAD_F), filter_tiles = GROUPS * group_tiles;
constexpr int filter_blocks = filter_tiles / WARPS_F;
static_assert(filter_tiles % WARPS_F == 0, "every warp needs filters");
constexpr int steps_down = FILTER_H / STEP_H, steps_across = FILTER_W / STEP_W;
constexpr int steps = group_channels * steps_down * steps_across;
constexpr int step_weights = STEP_H * STEP_W * THREAD_F;
constexpr int tile_weights = round_up(steps * step_weights, 4);

// Inputs from one thread's tile to the next.
constexpr int tile_pitch_h = THREAD_H * POOL_STRIDE_H * STRIDE_H;
constexpr int tile_pitch_w = THREAD_W * POOL_STRIDE_W * STRIDE_W;

using Sums = float[SUMS_H][SUMS_W][THREAD_F];

/// The corner of a thread's outputs.
struct Tile {
  unsigned image;
  int row, column, filter_tile;

  __device__ int top() const { return row * POOL_STRIDE_H * STRIDE_H - PAD_TOP; }
  __device__ int left() const { return column * POOL_STRIDE_W * STRIDE_W - PAD_LEFT; }
  __device__ int group() const { return GROUPS > 1 ? filter_tile / group_tiles : 0; }
  __device__ int filter_in_group() const { return (filter_tile - group() * group_tiles) * THREAD_F; }
  __device__ int filter() const { return group() * group_filters + filter_in_group(); }
  __device__ bool has_filter(int f) const {
    return (group_tiles - 1) * THREAD_F + f < group_filters || filter_in_group() + f < group_filters;
  }
};

__device__ __forceinline__ Tile place_tile() {
  unsigned block = blockIdx.x, warp = threadIdx.x / 32;
  Tile tile;
  tile.filter_tile = next_digit<filter_blocks>(block) * WARPS_F + next_digit<WARPS_F>(warp);
  unsigned index = (block * (THREADS / 32 / WARPS_F) + warp) * 32 + threadIdx.x % 32;
  tile.column = next_digit<column_tiles>(index) * THREAD_W;
  tile.row = next_digit<row_tiles>(index) * THREAD_H;
  tile.image = index;
  return tile;
}

/// Where a step's inputs lie, relative to those of the first.
struct Cursor {
  int down = 0, across = 0, offset = 0;

  __device__ __forceinline__ void advance() {
    constexpr int last_down = (FILTER_H - STEP_H) * DILATION_H,
                  last_across = (FILTER_W - STEP_W) * DILATION_W;
    if (steps_across > 1 && across < last_across) {
      across += STEP_W * DILATION_W;
      offset += STEP_W * DILATION_W;
    } else if (steps_down > 1 && down < last_down) {
      *this = {down + STEP_H * DILATION_H, 0, offset + (STEP_H * DILATION_H * WIDTH - last_across)};
    } else {
      *this = {0, 0, offset + (HEIGHT * WIDTH - last_down * WIDTH - last_across)};
    }
  }
};

/// The WINDOW_H x WINDOW_W inputs of one step. The compiler drops the loads of those that no tap uses.
class Window {
 public:
  __device__ __forceinline__ void load(const DTYPE* corner, Tile tile, Cursor cursor) {
    const int top = tile.top() + cursor.down, left = tile.left() + cursor.across;
    corner += cursor.offset;
#pragma unroll
    for (int i = 0; i < WINDOW_H; ++i) {
      const auto load_at = [&](auto& packet, int j) {
        packet.load(corner + i * WIDTH + j, is_inside<HEIGHT>(top + i, i - PAD_TOP, i + last_top) &
                                                is_inside<WIDTH>(left + j, j - PAD_LEFT, j + last_left));
      };
      load_at(rows_[i].first, 0);
#pragma unroll
      for (int p = 0; p < packets; ++p) load_at(rows_[i].middle[p], p * vector - lead);
      load_at(rows_[i].last, WINDOW_W - 1);
    }
  }

  /// An input that is alone in its packet comes from a narrow load.
  __device__ __forceinline__ float at(int i, int j) const {
    if (vector > 1 && j == 0 && lead == vector - 1) return rows_[i].first[0];
    if (vector > 1 && j == WINDOW_W - 1 && (lead + j) % vector == 0) return rows_[i].last[0];
    return rows_[i].middle[(lead + j) / vector][(lead + j) % vector];
  }

 private:
  static constexpr int last_top = (row_tiles - 1) * tile_pitch_h + (FILTER_H - STEP_H) * DILATION_H - PAD_TOP;
  static constexpr int last_left =
      (column_tiles - 1) * tile_pitch_w + (FILTER_W - STEP_W) * DILATION_W - PAD_LEFT;
  // Packets are aligned in the image, so each is all inside or all padding. The first starts `lead` early.
  static constexpr int vector = steps_across > 1 ? 1 : widest_packet<DTYPE>(WIDTH, tile_pitch_w);
  static constexpr int lead = round_up(PAD_LEFT, vector) - PAD_LEFT;
  static constexpr int packets = ceil_div(lead + WINDOW_W, vector);

  struct {
    RawPacket<DTYPE, 1> first, last;
    RawPacket<DTYPE, vector> middle[packets];
  } rows_[WINDOW_H];
};

__device__ __forceinline__ void request_weights(float* weights, const float* packed) {
  packed += i64{blockIdx.x % filter_blocks} * WARPS_F * tile_weights;
#pragma unroll 4
  for (int i = 4 * threadIdx.x; i < WARPS_F * tile_weights; i += 4 * THREADS) {
    copy_async<16>(weights + i, packed + i);
  }
  commit_copies();
}

/// Memory takes longer than a step, so each thread asks L2 for its share of the planes that are due soon. If
/// they are few, those are the planes of the thread that will take its place.
__device__ __forceinline__ void prefetch_planes(const DTYPE* x, i64 batch, Tile tile) {
  constexpr int plane = HEIGHT * WIDTH, share = ceil_div(i64{plane}, row_tiles * column_tiles);
  constexpr i64 wave_images = WAVE_THREADS / (i64{row_tiles} * column_tiles * filter_tiles);
  constexpr i64 lead = group_channels <= 4 ? wave_images : 0;
  // What a wave asks for must stay in L2 until it is used.
  constexpr i64 most_shares = (16 << 20) / (i64{WAVE_THREADS} * share * sizeof(DTYPE));
  constexpr int channels = smaller<i64>(group_channels, most_shares * group_tiles);

  const auto prefetch = [&](i64 image, int first_channel) {
    const DTYPE* const planes = x + image * image_size + tile.group() * group_channels * plane;
    const int start = (tile.row / THREAD_H * column_tiles + tile.column / THREAD_W) * share;
#pragma unroll 1
    for (int c = first_channel + tile.filter_in_group() / THREAD_F; c < channels; c += group_tiles) {
      for (int i = 0; i < share; i += 64 / sizeof(DTYPE)) {
        prefetch_to_l2(planes + c * plane + smaller(start + i, plane - 1));
      }
    }
  };
  if constexpr (channels > 0) {
    if (lead == 0 || tile.image < lead) prefetch(tile.image, 1);
    if (lead > 0 && tile.image + lead < batch) prefetch(tile.image + lead, 0);
  }
}

__device__ __forceinline__ void start_sums(Sums& sums, Finish finish, Tile tile) {
#pragma unroll
  for (int f = 0; f < THREAD_F; ++f) {
    const float start = tile.has_filter(f) ? finish.offset(tile.filter() + f) : 0.0f;
#pragma unroll
    for (int i = 0; i < SUMS_H * SUMS_W; ++i) sums[i / SUMS_W][i % SUMS_W][f] = start;
  }
}

/// Each weight serves all the pixels in turn, and so stays in the operand cache.
__device__ __forceinline__ void accumulate(Sums& sums, const Window& window, const float* weights) {
  constexpr int vector = widest_packet<float>(THREAD_F);
#pragma unroll
  for (int f = 0; f < THREAD_F; f += vector) {
#pragma unroll
    for (int tap = 0; tap < STEP_H * STEP_W; ++tap) {
      const auto taps = load_packet<vector>(weights + tap * THREAD_F + f);
#pragma unroll
      for (int k = 0; k < vector; ++k) {
#pragma unroll
        for (int pixel = 0; pixel < SUMS_H * SUMS_W; ++pixel) {
          const int i = pixel / SUMS_W, j = pixel % SUMS_W;
          const float input =
              window.at(i * STRIDE_H + tap / STEP_W * DILATION_H, j * STRIDE_W + tap % STEP_W * DILATION_W);
          sums[i][j][f + k] = fmaf(input, taps.at[k], sums[i][j][f + k]);
        }
      }
    }
  }
}

__device__ __forceinline__ void store_outputs(OUT_DTYPE* y, const Sums& sums, Finish finish, Tile tile) {
  constexpr int vector = widest_packet<OUT_DTYPE>(THREAD_W, OUT_W);
  constexpr int last_row = (row_tiles - 1) * THREAD_H, last_column = (column_tiles - 1) * THREAD_W;
  const i64 corner = tile.image * out_image_size + output_offset(tile.filter(), tile.row, tile.column);
  y += corner;
#pragma unroll
  for (int f = 0; f < THREAD_F; ++f) {
#pragma unroll
    for (int pixel = 0; pixel < THREAD_H * THREAD_W; pixel += vector) {
      const int i = pixel / THREAD_W, j = pixel % THREAD_W;
      const auto exists = [&] {
        return tile.has_filter(f) & is_inside<OUT_H>(tile.row + i, i, last_row + i) &
               is_inside<OUT_W>(tile.column + j, j, last_column + j);
      };
      OperandValues operands[vector];
      finish.load(operands, exists() ? corner + output_offset(f, i, j) : 0);
      Packet<OUT_DTYPE, vector> outputs;
#pragma unroll
      for (int k = 0; k < vector; ++k) {
        outputs.at[k] = max_pool([&](int r, int s) {
          return finish(sums[i * POOL_STRIDE_H + r][(j + k) * POOL_STRIDE_W + s][f], operands[k]);
        });
      }
      if (exists()) store_global_packet(y + output_offset(f, i, j), outputs);
    }
  }
}

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_direct(i64 batch, Unaliased<const DTYPE> x, const float* __restrict__ packed,
                  Finish::Argument operands, Unaliased<OUT_DTYPE> y) {
  float* weights = reinterpret_cast<float*>(shared_memory());
  request_weights(weights, packed);
  weights += threadIdx.x / 32 % WARPS_F * tile_weights;

  Tile tile = place_tile();
  const bool works = tile.image < batch;
  if (!works) tile.image = 0;  // It stays for the barrier, and its loads must be in bounds.
  const DTYPE* corner =
      x + tile.image * image_size + input_offset(tile.group() * group_channels, tile.top(), tile.left());
  asm("" : "+l"(corner));  // Or each step would work this out again.

  wait_if_overlapping();
  Cursor cursor;
  Window next;
  next.load(corner, tile, cursor);
  prefetch_planes(x, batch, tile);
  Sums sums;
  start_sums(sums, operands, tile);
  wait_for_copies<0>();
  __syncthreads();
  if (!works) return;

  // In two steps the windows swap registers without moves, but the loop must fit the instruction cache.
  constexpr int unroll = SUMS_H * SUMS_W * step_weights <= 900 ? 2 : 1;
#pragma unroll unroll
  for (int step = 0; step < steps; ++step, weights += step_weights) {
    const Window window = next;
    if constexpr (steps > 1) {
      if (step + 1 < steps) cursor.advance();
      next.load(corner, tile, cursor);
      __syncwarp();  // Keeps the loads ahead of the step's work.
    }
    accumulate(sums, window, weights);
  }
  store_outputs(y, sums, operands, tile);
}

/// Rewrites w as f32 [filter tile][step][STEP_H][STEP_W][THREAD_F], with zeros to fill the tiles.
__global__ void conv2d_pack_steps(const DTYPE* __restrict__ w, float* __restrict__ packed) {
  for_each_in_grid(i64{filter_tiles} * tile_weights, [&](i64 i) {
    const Tile tile = {.filter_tile = static_cast<int>(i / tile_weights)};
    unsigned index = i % tile_weights;
    const int f = next_digit<THREAD_F>(index);
    int column = next_digit<STEP_W>(index), row = next_digit<STEP_H>(index);
    column += next_digit<steps_across>(index) * STEP_W;
    row += next_digit<steps_down>(index) * STEP_H;
    const bool present = tile.has_filter(f) && index < group_channels;
    packed[i] =
        present ? to_float(w[(tile.filter() + f) * filter_size + weight_offset(index, row, column)]) : 0.0f;
  });
}
