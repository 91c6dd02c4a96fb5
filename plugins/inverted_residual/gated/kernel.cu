// The block with squeeze-and-excite, whose gates need the mean of a whole image, in two launches.
//
// The first stores the hidden values as [image][slice][pixel][16]. The squeeze is linear up to its
// activation, so each block also stores its own part of the squeeze's sums. The second launch adds those
// parts, works out the gates of its own channels, and projects.
#include "inverted_residual/hidden.cuh"
#include "inverted_residual/projection.cuh"

constexpr int image_pixels = OUT_H * OUT_W, all_slices = ceil_div(HIDDEN, 16);
constexpr int squeeze_parts = TILES_DOWN * TILES_ACROSS * SPLITS, squeeze_chunks = ceil_div(SQUEEZE, 8);

/// The block sums `term(row, i)` over the `Terms` of each row, in a fixed order, and calls `take(row, sum)`.
template <int Rows, int Terms, int Threads, class Term, class Taker>
__device__ __forceinline__ void sum_rows(Term term, Taker take) {
  constexpr int lanes = lanes_for_row(Rows, Terms, Threads);
#pragma unroll 1
  for (int first = 0; first < Rows; first += Threads / lanes) {
    const int row = first + threadIdx.x / lanes;
    float sum = 0;
#pragma unroll 8
    for (int i = 0; i < Terms; i += lanes)
      if (row < Rows && i + threadIdx.x % lanes < Terms) sum += term(row, i + threadIdx.x % lanes);
    sum = sum_over_lanes<lanes>(sum);
    if (row < Rows && threadIdx.x % lanes == 0) take(row, sum);
  }
}

/// Of 8 weights and 8 values in f32.
__device__ __forceinline__ float dot(const char* weights, const char* values) {
  const auto w = as<Chunk>(weights);
  const auto v = as<Packet<float, 8>>(values);
  float sum = 0;
#pragma unroll
  for (int i = 0; i < 8; ++i) sum = fmaf(to_float(w.at[i]), v.at[i], sum);
  return sum;
}

/// Adds up the sums of the 16 lanes that have the same channels. Each exchange halves what a lane carries.
__device__ __forceinline__ void store_channel_sums(float* to, float (&sums)[8]) {
#pragma unroll
  for (int count = 4; count > 0; count /= 2) {
    const bool keeps_upper = (lane_index() & 4 * count) != 0;
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const float kept = keeps_upper ? sums[count + i] : sums[i],
                  given = keeps_upper ? sums[i] : sums[count + i];
      sums[i] = kept + __shfl_xor_sync(~0U, given, 4 * count);
    }
  }
  const float total = sums[0] + __shfl_xor_sync(~0U, sums[0], 2);
  if (lane_index() % 4 < 2) to[8 * Filtered::half() + lane_index() / 4] = total;
}

__global__ void __launch_bounds__(32 * WARPS, MIN_BLOCKS)
    inverted_residual_squeeze(const DTYPE* x, const char* expansions, const char* filters,
                              const DTYPE* squeeze_w, DTYPE* hidden, float* parts) {
  const Tile tile(blockIdx.x / SPLITS);
  const int split = blockIdx.x % SPLITS, first_slice = split * SLICES;
  char* weights = shared_memory();  // [SQUEEZE][16 * SLICES]
  char* channel_sums = shared_memory() + CHANNEL_SUMS_AT;

  for_each_in_block<SQUEEZE * 2 * SLICES, 32 * WARPS>([&](unsigned i) {
    const int channel = 16 * first_slice + i % (2 * SLICES) * 8;
    copy_async<16>(weights + 16 * i, squeeze_w + i / (2 * SLICES) * HIDDEN + smaller(channel, HIDDEN - 8),
                   channel < HIDDEN);
  });
  const auto store = [&](int slice, const Filtered& filtered) {
    DTYPE* to =
        hidden + (tile.image * all_slices + first_slice + slice) * image_pixels * 16 + 8 * filtered.half();
    float sums[8] = {};
    filtered.for_each([&](int row, int column, Packet<unsigned, 4> words) {
      if (!tile.has_output(row, column) || first_slice + slice >= all_slices) return;
      const auto chunk = same_bits<Chunk>(words);
      store_global_packet(to + 16 * tile.output(row, column), chunk);
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i] += to_float(chunk.at[i]);
    });
    store_channel_sums(&as<float>(channel_sums + 64 * slice), sums);
  };
  for_each_hidden_slice(tile, first_slice, x, expansions, filters, store);

  __syncthreads();
  sum_rows<SQUEEZE, 2 * SLICES, 32 * WARPS>(
      [&](int row, int chunk) {
        return dot(weights + 32 * SLICES * row + 16 * chunk, channel_sums + 32 * chunk);
      },
      [&](int row, float sum) {
        parts[(tile.image * SQUEEZE + row) * squeeze_parts + tile.number * SPLITS + split] = sum;
      });
}

/// Each channel's row of weights is padded to whole chunks, and followed by a chunk that starts with its
/// bias.
template <int Hidden>
__global__ void pack_excitation(int length, const DTYPE* w, const DTYPE* bias, DTYPE* packed) {
  for_each_in_grid(length, [&](int i) {
    const int channel = i / (8 * squeeze_chunks + 8), term = i % (8 * squeeze_chunks + 8);
    packed[i] = from_float<DTYPE>(0);
    if (channel < Hidden && term < SQUEEZE) packed[i] = w[channel * SQUEEZE + term];
    if (channel < Hidden && term == 8 * squeeze_chunks) packed[i] = bias[channel];
  });
}

constexpr int gate_threads = 32 * GATE_WARPS, excite_pitch = 16 * squeeze_chunks + 16;

struct RunOutputs {
  int first;

  __device__ int operator()(int pixel) const { return first + pixel < image_pixels ? first + pixel : -1; }
};

/// Slices past the end are zeros.
__device__ __forceinline__ void copy_hidden_values(const DTYPE* image, int first_slice, int first_pixel) {
  for_each_in_block<STEPS * 2 * ROWS, gate_threads>([&](unsigned i) {
    const int step = i / (2 * ROWS), row = i / 2 % ROWS, half = i % 2, slice = first_slice + step;
    if (first_pixel + row >= image_pixels) return;
    copy_async<16>(
        shared_memory() + VALUES_AT + (2 * step + half) * RUN_BYTES + 16 * row,
        image + (smaller(slice, all_slices - 1) * image_pixels + first_pixel + row) * 16 + 8 * half,
        slice < all_slices);
  });
}

__global__ void __launch_bounds__(gate_threads, GATE_MIN_BLOCKS)
    inverted_residual_excite(const DTYPE* x, const DTYPE* hidden, const float* parts,
                             const DTYPE* squeeze_bias, const char* excitations, const char* projections,
                             const DTYPE* project_bias, DTYPE* y) {
  constexpr int runs = ceil_div(image_pixels, ROWS);
  const int rank = blockIdx.x % CLUSTER, column = blockIdx.x / CLUSTER % COLUMNS;
  const int first_pixel = blockIdx.x / CLUSTER / COLUMNS % runs * ROWS;
  const i64 image = blockIdx.x / CLUSTER / COLUMNS / runs;
  char* excite_weights = shared_memory() + EXCITE_AT;
  char* squeezed = shared_memory() + SQUEEZED_AT;  // In f32. It starts as the biases.
  char* gates = shared_memory() + GATES_AT;

  Projection<ROWS, GATE_WARPS, 2 * RUN_BYTES, RUN_BYTES, RunOutputs> projection(image, 16 * UNITS * column,
                                                                                {first_pixel});
  for_each_in_block<STEPS * excite_pitch, gate_threads>([&](int i) {
    copy_async<16>(excite_weights + 16 * i, excitations + 16 * (rank * STEPS * excite_pitch + i));
  });
  commit_copies();
  projection.copy_weights(projections + (column * CLUSTER + rank) * projection.weight_bytes, project_bias);
  for_each_in_block<8 * squeeze_chunks, gate_threads>(
      [&](int i) { as<float>(squeezed + 4 * i) = i < SQUEEZE ? to_float(squeeze_bias[i]) : 0.0f; });
  __syncthreads();

  wait_for_previous_kernel();
  copy_hidden_values(hidden + image * all_slices * image_pixels * 16, rank * STEPS, first_pixel);
  commit_copies();
  projection.fetch_residuals(x);
  sum_rows<SQUEEZE, squeeze_parts, gate_threads>(
      [&](int row, int part) { return parts[(image * SQUEEZE + row) * squeeze_parts + part]; },
      [&](int row, float sum) {
        float& value = as<float>(squeezed + 4 * row);
        value = to_float(from_float<DTYPE>(
            activate<Activation::SQUEEZE_ACTIVATION>(fmaf(sum, 1.0f / image_pixels, value))));
      });
  wait_for_copies<1>();
  __syncthreads();

  sum_rows<16 * STEPS, squeeze_chunks, gate_threads>(
      [&](int row, int chunk) {
        return dot(excite_weights + row * excite_pitch + 16 * chunk, squeezed + 32 * chunk);
      },
      [&](int row, float sum) {
        const float bias = to_float(as<DTYPE>(excite_weights + row * excite_pitch + 16 * squeeze_chunks));
        as<DTYPE>(gates + 2 * row) = from_float<DTYPE>(activate<Activation::GATE_ACTIVATION>(sum + bias));
      });
  wait_for_copies<0>();
  __syncthreads();

  projection.multiply</*Gated=*/true>(shared_memory() + VALUES_AT, gates);
  projection.finish(y);
}
