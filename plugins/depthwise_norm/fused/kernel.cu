// The filter and the norm in one launch. A cluster takes one tile of the output, and its blocks share the
// channels. Each block filters its slices into shared memory, and sends each pixel's moments to all blocks.
#include "common/device/barrier.cuh"
#include "common/device/blocks/filter.cuh"
#include "common/device/overlap.cuh"

constexpr int block_threads = 32 * WARPS, block_channels = 16 * SLICES;

/// Of one pixel over one block's channels. `squares` are those of the distances from that block's own mean.
struct alignas(16) Moments {
  float sum, squares;
};

__device__ constexpr int channels_of_block(int rank) {
  return smaller(CHANNELS - rank * block_channels, block_channels);
}

__device__ __forceinline__ Barrier moments_landed() {
  return {shared_address(shared_memory() + BARRIER_AT)};
}

/// Several neighbouring lanes share each pixel. A lane has the same chunks of channels in all its pixels.
class Norm {
 public:
  __device__ Norm(const DTYPE* scale, const DTYPE* bias) {
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      scales_[i] = same_bits<Chunk>(load_or_zero<16>(scale + channel_of(i), has_chunk(i)));
      biases_[i] = same_bits<Chunk>(load_or_zero<16>(bias + channel_of(i), has_chunk(i)));
    }
  }

  __device__ __forceinline__ void share_moments() const {
    if constexpr (CLUSTER > 1) wait_for_cluster();
#pragma unroll 2
    for (int first = 0; first < tile_pixels; first += pixels_at_once) {
      const int pixel = first + threadIdx.x / lanes;
      const Moments moments = moments_of(smaller(pixel, tile_pixels - 1));
      if (pixel >= tile_pixels) continue;
      if (CLUSTER == 1 && lane_ == 0) inbox(pixel, 0) = moments;
      if constexpr (CLUSTER > 1) {
        for (int block = lane_; block < CLUSTER; block += lanes)
          moments_landed().send(block, shared_address(&inbox(pixel, rank_)),
                                float4{moments.sum, moments.squares});
      }
    }
    if constexpr (CLUSTER > 1) moments_landed().wait</*FromCluster=*/true>(0);
    __syncwarp();
  }

  __device__ __forceinline__ void store(const Tile& tile, DTYPE* y) const {
#pragma unroll 2
    for (int pixel = threadIdx.x / lanes; pixel < tile_pixels; pixel += pixels_at_once) {
      const int row = pixel / TILE_W, column = pixel % TILE_W;
      if (!tile.has_output(row, column)) continue;
      const auto [mean, factor] = statistics_of(pixel);
      DTYPE* to = y + (tile.image * (OUT_H * OUT_W) + tile.output(row, column)) * CHANNELS;
#pragma unroll
      for (int i = 0; i < chunks; ++i) {
        const Chunk values = read(pixel, i);
        Packet<unsigned, 4> words;
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          words.at[j] = rounded_pair(output(values, i, 2 * j, mean, factor),
                                     output(values, i, 2 * j + 1, mean, factor));
        }
        store_global_packet_if(has_chunk(i), to + channel_of(i), same_bits<Chunk>(words));
      }
    }
  }

 private:
  /// A lane keeps the weights of at most four chunks, and a pixel's lanes write whole sectors.
  static constexpr int lanes =
      larger(lanes_for_row(tile_pixels, 2 * SLICES, block_threads), SLICES > 32   ? 32
                                                                    : SLICES > 16 ? 16
                                                                    : SLICES > 8  ? 8
                                                                                  : 4);
  static constexpr int chunks = ceil_div(2 * SLICES, lanes), pixels_at_once = block_threads / lanes;

  struct Statistics {
    float mean, factor;
  };

  __device__ int channel_of(int i) const {
    return rank_ * block_channels + 8 * (i * lanes + lane_);
  }
  __device__ bool has_chunk(int i) const {
    return (2 * SLICES % lanes == 0 || i * lanes + lane_ < 2 * SLICES) &&
           (CLUSTER * block_channels == CHANNELS || channel_of(i) < CHANNELS);
  }

  __device__ static Moments& inbox(int pixel, int block) {
    return as<Moments>(shared_memory() + MOMENTS_AT + sizeof(Moments) * (block * tile_pixels + pixel));
  }

  __device__ Chunk read(int pixel, int i) const {
    const int slice = (i * lanes + lane_) / 2;
    return has_chunk(i)
               ? as<Chunk>(shared_memory() + slice * REGION_BYTES + place_of_output(lane_ % 2, pixel))
               : Chunk{};
  }

  __device__ __forceinline__ Moments moments_of(int pixel) const {
    Chunk values[chunks];
    float sum = 0, squares = 0;
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      values[i] = read(pixel, i);
      float part = 0;
#pragma unroll
      for (int j = 0; j < 8; ++j) part += to_float(values[i].at[j]);
      sum += part;
    }
    sum = sum_over_lanes<lanes>(sum);
    const float mean = quotient(sum, channels_of_block(rank_));
#pragma unroll
    for (int i = 0; i < chunks; ++i) {
      float part = 0;
#pragma unroll
      for (int j = 0; j < 8; ++j)
        part = fmaf(to_float(values[i].at[j]) - mean, to_float(values[i].at[j]) - mean, part);
      if (has_chunk(i)) squares += part;
    }
    return {sum, sum_over_lanes<lanes>(squares)};
  }

  __device__ __forceinline__ static Statistics statistics_of(int pixel) {
    Moments parts[CLUSTER];
    float sum = 0, squares = 0;
#pragma unroll
    for (int block = 0; block < CLUSTER; ++block) sum += (parts[block] = inbox(pixel, block)).sum;
    const float mean = quotient(sum, CHANNELS);
#pragma unroll
    for (int block = 0; block < CLUSTER; ++block) {
      const float shift = CLUSTER > 1 ? quotient(parts[block].sum, channels_of_block(block)) - mean : 0.0f;
      squares += fmaf(shift * shift, channels_of_block(block), parts[block].squares);
    }
    return {mean, rsqrtf(fmaf(squares, 1.0f / CHANNELS, static_cast<float>(EPSILON)))};
  }

  /// The correction makes the mean of equal values exact, without the branches of a division.
  __device__ __forceinline__ static float quotient(float sum, float count) {
    const float reciprocal = 1 / count, rough = sum * reciprocal;
    return fmaf(fmaf(-rough, count, sum), reciprocal, rough);
  }

  __device__ __forceinline__ float output(const Chunk& values, int i, int j, float mean, float factor) const {
    return fmaf((to_float(values.at[j]) - mean) * factor, to_float(scales_[i].at[j]),
                to_float(biases_[i].at[j]));
  }

  const int rank_ = blockIdx.x % CLUSTER, lane_ = threadIdx.x % lanes;
  Chunk scales_[chunks], biases_[chunks];
};

__global__ void __launch_bounds__(block_threads, MIN_BLOCKS)
    depthwise_norm_fused(const DTYPE* x, const char* filters, const DTYPE* scale, const DTYPE* bias,
                         DTYPE* y) {
  const Tile tile(blockIdx.x / CLUSTER);
  const int first_slice = blockIdx.x % CLUSTER * SLICES, warp = uniform_warp_index();
  if constexpr (CLUSTER > 1) {
    if (threadIdx.x == 0) {
      moments_landed().init(1);
      moments_landed().arrive_expecting(CLUSTER * tile_pixels * sizeof(Moments));
      publish_barriers();
    }
    arrive_in_cluster();
  }
  filters += first_slice * Taps::bytes;
  Taps taps;
  taps.load(filters + warp * Taps::bytes);
  if (blockIdx.x < CLUSTER) {
    prefetch_run(filters, SLICES * Taps::bytes);
    prefetch_run(scale, 2 * CHANNELS);
    prefetch_run(bias, 2 * CHANNELS);
  }
#pragma unroll 1
  for (int slice = warp; slice < SLICES; slice += WARPS)
    clear_padding(shared_memory() + slice * REGION_BYTES, tile);

  wait_for_previous_kernel();
  load_planes(shared_memory(), tile, x, first_slice);
  __syncthreads();

#pragma unroll 1
  for (int slice = warp; slice < SLICES; slice += WARPS) {
    char* region = shared_memory() + slice * REGION_BYTES;
    const Filtered filtered = filter_slice<Activation::none>(region, taps);
    if (WARPS < SLICES && slice + WARPS < SLICES) taps.load(filters + (slice + WARPS) * Taps::bytes);
    filtered.store_in(region);
  }
  const Norm norm(scale, bias);
  __syncthreads();

  norm.share_moments();
  norm.store(tile, y);
}
