// Direct convolution from shared memory, with a tile of sums in each thread's registers.
//
// A block makes TILE_H x TILE_W outputs of one image, for TILE_F filters in each of TILE_G groups, and takes
// their channels TILE_C at a time. A thread sums a run of THREAD_W pixels in one row for THREAD_F filters, so
// each input that it reads serves FILTER_W x THREAD_F terms, and each weight THREAD_W.
#include "common/device/optional_overlap.cuh"
#include "conv2d/geometry.cuh"

static_assert(sizeof(Offset) == 4, "offsets within an image must fit in 32 bits");
static_assert(group_channels % TILE_C == 0 && GROUPS % TILE_G == 0,
              "tiles must divide the channels and groups");
static_assert(TILE_G == 1 || TILE_F == group_filters, "a tile's filters must be neighbours");

constexpr int filter_threads = ceil_div(TILE_F, THREAD_F);  // In each group.
constexpr int filter_slots = filter_threads * THREAD_F;
constexpr int filter_tiles = ceil_div(group_filters, TILE_F);
constexpr int channel_weights = FILTER_H * FILTER_W * filter_slots;
constexpr int row_runs = ceil_div(SUMS_W, THREAD_W);
constexpr int workers = SUMS_H * row_runs * filter_threads * TILE_G;

// Shared memory holds weights [TILE_G][TILE_C][FILTER_H][FILTER_W][filter_slots] and the input's patch
// [TILE_G][TILE_C][PATCH_H][PATCH_PITCH]. Later it holds the SUMS_H x SUMS_W sums, in the layout of y.
constexpr int weights_size = TILE_G * TILE_C * channel_weights;
constexpr int tile_filters = TILE_G * TILE_F;
static_assert(workers <= THREADS, "every run needs a thread");
static_assert(4 * larger(weights_size + TILE_G * TILE_C * PATCH_PLANE, tile_filters* SUMS_H* SUMS_W) <=
                  SHARED_BYTES,
              "too little shared memory");

/// The corner of a block's tile.
struct Tile {
  i64 image;
  int group, filter_tile, out_row, out_column;

  __device__ int filter_in_group() const { return filter_tile * TILE_F; }
  __device__ int filter() const { return group * group_filters + filter_in_group(); }
  __device__ int sum_row() const { return out_row * POOL_STRIDE_H - POOL_PAD_TOP; }
  __device__ int sum_column() const { return out_column * POOL_STRIDE_W - POOL_PAD_LEFT; }
};

/// The start of a thread's run, within the tile.
struct Run {
  int group, filter, row, column;
};

__device__ __forceinline__ Tile place_tile() {
  unsigned index = blockIdx.x;
  Tile tile;
  tile.filter_tile = next_digit<filter_tiles>(index);
  tile.group = next_digit<GROUPS / TILE_G>(index) * TILE_G;
  tile.out_column = next_digit<ceil_div(OUT_W, TILE_W)>(index) * TILE_W;
  tile.out_row = next_digit<ceil_div(OUT_H, TILE_H)>(index) * TILE_H;
  tile.image = index;
  return tile;
}

/// Neighbouring threads follow the innermost axis of y, which spreads their sums over the banks.
__device__ __forceinline__ Run place_run() {
  constexpr unsigned runs = SUMS_H * row_runs, teams = filter_threads * TILE_G;
  const unsigned run = NHWC ? threadIdx.x / teams : threadIdx.x % runs;
  const unsigned team = NHWC ? threadIdx.x % teams : threadIdx.x / runs;
  return {.group = static_cast<int>(team / filter_threads % TILE_G),
          .filter = static_cast<int>(team % filter_threads * THREAD_F),
          .row = static_cast<int>(run / row_runs),
          .column = static_cast<int>(run % row_runs * THREAD_W)};
}

__device__ __forceinline__ void load_weights(float* weights, const float* packed, Tile tile,
                                             int first_channel) {
  constexpr unsigned group_size = TILE_C * channel_weights;
  constexpr int vector = widest_packet<float>(channel_weights);
  constexpr i64 packed_tile = i64{group_channels} * channel_weights;
  packed +=
      (tile.group * filter_tiles + tile.filter_tile) * packed_tile + i64{first_channel} * channel_weights;
  for (unsigned i = threadIdx.x * vector; i < weights_size; i += THREADS * vector) {
    copy_async<4 * vector>(weights + i,
                           packed + (TILE_G > 1 ? i / group_size * packed_tile + i % group_size : i));
  }
}

/// Reads the patch in the order of x, as f32, with zeros outside the image.
__device__ __forceinline__ void load_patch(float* patch, Unaliased<const DTYPE> x, Tile tile,
                                           int first_channel) {
  constexpr unsigned planes = TILE_G * TILE_C;
  constexpr bool adjacent_planes = TILE_G == 1 || TILE_C == group_channels;
  constexpr int vector = X_NHWC ? widest_packet<DTYPE>(CHANNELS, adjacent_planes ? planes : TILE_C) : 1;
  constexpr unsigned packets = planes / vector * PATCH_H * PATCH_W;
  const int top = tile.sum_row() * STRIDE_H - PAD_TOP, left = tile.sum_column() * STRIDE_W - PAD_LEFT;
  x += tile.image * image_size + input_offset(tile.group * group_channels + first_channel, 0, 0);

#pragma unroll 8
  for (unsigned i = threadIdx.x; i < packets; i += THREADS) {
    const unsigned plane = X_NHWC ? i % (planes / vector) * vector : i / (PATCH_H * PATCH_W);
    const unsigned pixel = X_NHWC ? i / (planes / vector) : i % (PATCH_H * PATCH_W);
    const int row = pixel / PATCH_W, column = pixel % PATCH_W;
    const int channel = adjacent_planes ? plane : plane / TILE_C * group_channels + plane % TILE_C;
    const bool present = in_image(top + row, left + column);
    const DTYPE* from = x + (present ? input_offset(channel, top + row, left + column) : 0);
    float* to = patch + plane * PATCH_PLANE + row * PATCH_PITCH + column;
    if constexpr (sizeof(DTYPE) == 4 && vector == 1) {
      copy_async<4>(to, from, present);
    } else {
      const auto values = load_packet<vector>(from);  // Unconditional, so that several are in flight.
#pragma unroll
      for (int j = 0; j < vector; ++j) to[j * PATCH_PLANE] = present ? to_float(values.at[j]) : 0.0f;
    }
  }
}

__device__ __forceinline__ void accumulate(float (&sums)[THREAD_W][THREAD_F], const float* patch,
                                           const float* weights, Run run) {
  constexpr int vector = widest_packet<float>(THREAD_F);
  // Filter rows are unrolled only while the loop stays small enough for the instruction cache.
  constexpr int unroll_rows = FILTER_H * FILTER_W * THREAD_W * THREAD_F <= 1200 ? FILTER_H : 1;
  patch += run.group * TILE_C * PATCH_PLANE + run.row * STRIDE_H * PATCH_PITCH + run.column * STRIDE_W;
  weights += run.group * TILE_C * channel_weights + run.filter;

#pragma unroll 1
  for (int c = 0; c < TILE_C; ++c, patch += PATCH_PLANE, weights += channel_weights) {
#pragma unroll unroll_rows
    for (int r = 0; r < FILTER_H; ++r) {
      // With all of this unrolled, the compiler reads each input once for all the taps that use it.
      const float* inputs = patch + r * DILATION_H * PATCH_PITCH;
#pragma unroll
      for (int s = 0; s < FILTER_W; ++s) {
#pragma unroll
        for (int f = 0; f < THREAD_F; f += vector) {
          const auto taps = load_packet<vector>(weights + (r * FILTER_W + s) * filter_slots + f);
#pragma unroll
          for (int i = 0; i < THREAD_W; ++i) {
            const float input = inputs[i * STRIDE_W + s * DILATION_W];
#pragma unroll
            for (int j = 0; j < vector; ++j) sums[i][f + j] = fmaf(input, taps.at[j], sums[i][f + j]);
          }
        }
      }
    }
  }
}

__device__ __forceinline__ int staged_offset(int filter, int row, int column) {
  return offset_in<tile_filters, SUMS_H, SUMS_W>(filter, row, column);
}

__device__ __forceinline__ void stage_sums(float* staged, const float (&sums)[THREAD_W][THREAD_F], Run run) {
  constexpr int vector = NHWC ? widest_packet<float>(THREAD_F, TILE_F) : 1;
  staged += staged_offset(run.group * TILE_F + run.filter, run.row, run.column);
#pragma unroll
  for (int i = 0; i < THREAD_W; ++i) {
#pragma unroll
    for (int f = 0; f < THREAD_F; f += vector) {
      Packet<float, vector> values;
#pragma unroll
      for (int j = 0; j < vector; ++j) values.at[j] = sums[i][f + j];
      // Only the last run of a row, and the last filters of a tile, can hang over.
      const bool in_row = (row_runs - 1) * THREAD_W + i < SUMS_W || run.column + i < SUMS_W;
      const bool in_tile = filter_slots - THREAD_F + f < TILE_F || run.filter + f < TILE_F;
      if (in_row && in_tile) store_packet(staged + staged_offset(f, 0, i), values);
    }
  }
}

/// Three sizes or coordinates in the order of y's axes.
struct Axes {
  int outer, middle, inner;
};
__device__ constexpr Axes in_output_order(int filter, int row, int column) {
  return NHWC ? Axes{row, column, filter} : Axes{filter, row, column};
}

/// The tile's `index`-th output, counted in the order of y. Without a pool, it is made from `sum`.
__device__ __forceinline__ OUT_DTYPE output_at(const float* staged, Finish finish, Tile tile, unsigned index,
                                               float sum, const OperandValues& operands) {
  const int filter = NHWC ? index % tile_filters : index / (TILE_H * TILE_W);
  const unsigned pixel = NHWC ? index / tile_filters : index % (TILE_H * TILE_W);
  return max_pool([&](int i, int j) {
    const int row = window_row(tile.out_row + pixel / TILE_W, i),
              column = window_column(tile.out_column + pixel % TILE_W, j);
    if constexpr (pooled)
      sum = staged[staged_offset(filter, row - tile.sum_row(), column - tile.sum_column())];
    return finish(sum, operands);
  });
}

/// Writes the tile in the order of y, in the widest packets that stay aligned.
__device__ __forceinline__ void store_outputs(Unaliased<OUT_DTYPE> y, const float* staged, Finish finish,
                                              Tile tile) {
  constexpr Axes whole = in_output_order(FILTERS, OUT_H, OUT_W),
                 box = in_output_order(tile_filters, TILE_H, TILE_W);
  constexpr unsigned slab = box.middle * box.inner;
  // A tile that spans the innermost axis is contiguous along the next too, so packets may cross its lines.
  constexpr bool contiguous = box.inner == whole.inner;
  constexpr int vector = contiguous ? widest_packet<OUT_DTYPE>(slab, whole.middle * whole.inner)
                                    : widest_packet<OUT_DTYPE>(box.inner, whole.inner,
                                                               NHWC && filter_tiles > 1 ? group_filters : 0);
  const Axes left =
      in_output_order(filter_tiles > 1 ? group_filters - tile.filter_in_group() : tile_filters,
                      smaller(OUT_H - tile.out_row, TILE_H), smaller(OUT_W - tile.out_column, TILE_W));
  const i64 corner =
      tile.image * out_image_size + output_offset(tile.filter(), tile.out_row, tile.out_column);
  y += corner;

  constexpr int unroll = pooled ? 1 : 4;
#pragma unroll unroll
  for (unsigned i = threadIdx.x * vector; i < box.outer * slab; i += THREADS * vector) {
    const int outer = i / slab, rest = i % slab, middle = rest / box.inner, inner = rest % box.inner;
    const bool in_slab =
        contiguous ? rest < left.middle * box.inner : middle < left.middle && inner < left.inner;
    if (outer >= left.outer || !in_slab) continue;

    const int place =
        outer * (whole.middle * whole.inner) + (contiguous ? rest : middle * whole.inner + inner);
    OperandValues operands[vector];
    finish.load(operands, corner + place);
    Packet<OUT_DTYPE, vector> result;
#pragma unroll
    for (int j = 0; j < vector; ++j)
      result.at[j] = output_at(staged, finish, tile, i + j,
                               pooled ? 0 : load_packet<vector>(staged + i).at[j], operands[j]);
    store_global_packet(y + place, result);
  }
}

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    conv2d_tiled(Unaliased<const DTYPE> x, const float* __restrict__ packed, Finish::Argument operands,
                 Unaliased<OUT_DTYPE> y) {
  float* const weights = reinterpret_cast<float*>(shared_memory());
  float* const patch = weights + weights_size;
  float* const staged = weights;
  const Tile tile = place_tile();
  const Run run = place_run();
  const bool works = threadIdx.x < workers;  // The rest of the last warp only helps to load and store.

  float sums[THREAD_W][THREAD_F];
#pragma unroll
  for (int f = 0; f < THREAD_F; ++f) {
    const int filter = smaller(tile.filter() + run.group * TILE_F + run.filter + f, FILTERS - 1);
    const float offset = Finish(operands).offset(filter);
#pragma unroll
    for (int i = 0; i < THREAD_W; ++i) sums[i][f] = offset;
  }

  wait_if_overlapping<THREADS>(packed, GROUPS * filter_tiles * filter_size * filter_slots * sizeof(float));
#pragma unroll 1
  for (int channel = 0; channel < group_channels; channel += TILE_C) {
    load_weights(weights, packed, tile, channel);
    load_patch(patch, x, tile, channel);
    commit_copies();
    wait_for_copies<0>();
    __syncthreads();
    if (works) accumulate(sums, patch, weights, run);
    __syncthreads();
  }

  if (works) stage_sums(staged, sums, run);
  __syncthreads();
  store_outputs(y, staged, operands, tile);
}

/// Rewrites w as f32 [GROUPS][filter_tiles][group_channels][FILTER_H][FILTER_W][filter_slots].
__global__ void conv2d_pack_weights(const DTYPE* __restrict__ w, float* __restrict__ packed) {
  constexpr i64 tile_size = filter_size * filter_slots;
  for_each_in_grid(GROUPS * filter_tiles * tile_size, [&](i64 i) {
    const int slot = i % filter_slots, term = i % tile_size / filter_slots, tile = i / tile_size;
    const int in_group = tile % filter_tiles * TILE_F + slot;
    const i64 filter = tile / filter_tiles * group_filters + in_group;
    const int offset =
        weight_offset(term / (FILTER_H * FILTER_W), term / FILTER_W % FILTER_H, term % FILTER_W);
    packed[i] = slot < TILE_F && in_group < group_filters ? to_float(w[filter * filter_size + offset]) : 0.0f;
  });
}
