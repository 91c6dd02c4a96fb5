// The filter and the norm in one launch. A cluster takes one tile of the output, and its blocks share the
// channels. Each block filters its channels in shared memory, and sends each pixel's moments to all blocks.
#include "common/device/barrier.cuh"
#include "common/device/blocks/statistics.cuh"
#include "common/device/overlap.cuh"
#include "depthwise_norm/fused/patches.cuh"

/// Of a patch's pixels over one block's channels.
struct Moments {
  Packet<float, 4> sums, squares;
};

__device__ __forceinline__ Barrier moments_landed() {
  return {shared_address(shared_memory() + BARRIER_AT)};
}

__device__ __forceinline__ Moments& inbox(int block, int patch) {
  return as<Moments>(shared_memory() + INBOX_AT + sizeof(Moments) * (block * tile_patches + patch));
}

__device__ __forceinline__ Statistics& statistics(int patch, int pixel) {
  return as<Statistics>(shared_memory() + STATISTICS_AT + sizeof(Statistics) * (4 * patch + pixel));
}

constexpr int patch_lanes = larger(lanes_for_row(tile_patches, block_pairs / 2, block_threads), 4);

/// Each of the patch's lanes gets them. Channels past the end are zeros.
__device__ __forceinline__ Moments moments_of(int patch) {
  const int lane = threadIdx.x % patch_lanes;
  const char* cells =
      shared_memory() + patch / patch_columns * ROW_BYTES + patch % patch_columns * patch_bytes + 16 * lane;
  Moments moments = {};
#pragma unroll 8
  for (int pair = 0; pair < block_pairs; pair += patch_lanes) {
    if (block_pairs % patch_lanes != 0 && pair + lane >= block_pairs) break;
    const Chunk cell = as<Chunk>(cells + 16 * pair);
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float value = to_float(cell.at[i]);
      moments.sums.at[i / 2] += value;
      moments.squares.at[i / 2] = fmaf(value, value, moments.squares.at[i / 2]);
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    moments.sums.at[i] = sum_over_lanes<patch_lanes>(moments.sums.at[i]);
    moments.squares.at[i] = sum_over_lanes<patch_lanes>(moments.squares.at[i]);
  }
  return moments;
}

__device__ __forceinline__ void find_statistics(int rank) {
  const int lane = threadIdx.x % patch_lanes;
  if constexpr (CLUSTER > 1) wait_for_cluster();
#pragma unroll 1
  for (int first = 0; first + 32 / patch_lanes * uniform_warp_index() < tile_patches;
       first += block_threads / patch_lanes) {
    const int patch = first + threadIdx.x / patch_lanes;
    const auto [sums, squares] = moments_of(smaller(patch, tile_patches - 1));
    if (patch >= tile_patches) continue;
    if constexpr (CLUSTER == 1) {
      const auto own = [&](const float(&at)[4]) {
        return lane < 2 ? (lane == 0 ? at[0] : at[1]) : lane == 2 ? at[2] : at[3];
      };
      if (lane < 4) statistics(patch, lane) = Statistics::of<CHANNELS>(own(sums.at), own(squares.at));
    } else {
      for (int block = lane; block < CLUSTER; block += patch_lanes) {
        moments_landed().send(block, shared_address(&inbox(rank, patch).sums), same_bits<float4>(sums));
        moments_landed().send(block, shared_address(&inbox(rank, patch).squares), same_bits<float4>(squares));
      }
    }
  }
  if constexpr (CLUSTER > 1) {
    for_each_in_block<4 * tile_patches, block_threads>([&](int i) {
      moments_landed().wait</*FromCluster=*/true>(0);
      float sum = 0, squares = 0;
#pragma unroll
      for (int block = 0; block < CLUSTER; ++block) {
        sum += inbox(block, i / 4).sums.at[i % 4];
        squares += inbox(block, i / 4).squares.at[i % 4];
      }
      statistics(i / 4, i % 4) = Statistics::of<CHANNELS>(sum, squares);
    });
  }
}

__device__ __forceinline__ void store_normalised(DTYPE* image, int top, int left, int first_channel) {
  for_each_chunk_column<patch_columns>([&](ChunkColumn own) {
    const int row = top + own.top(), column = left + own.left(), channel = first_channel + 8 * own.chunk;
    const int rows = column < OUT_W && channel < CHANNELS ? OUT_H : 0;
    DTYPE* to = image + ((row * OUT_W + column) * CHANNELS + channel);
    const Chunk scales = block_weights().scales[own.chunk], biases = block_weights().biases[own.chunk];
#pragma unroll
    for (int i = 0; i < patch_rows; ++i) {
      const Statistics pixel = statistics(i * patch_columns + own.patch, own.pixel);
      Packet<unsigned, 4> words;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        const auto values = as<Packet<DTYPE, 2>>(own.first_word() + i * ROW_BYTES + pair * next_pair_bytes);
        const auto output = [&](int j) {
          return fmaf(pixel.normalised(to_float(values.at[j])), to_float(scales.at[2 * pair + j]),
                      to_float(biases.at[2 * pair + j]));
        };
        words.at[pair] = rounded_pair(output(0), output(1));
      }
      store_global_packet_if(row + 2 * i < rows, to + i64{2 * i} * OUT_W * CHANNELS, same_bits<Chunk>(words));
    }
  });
}

__global__ void __launch_bounds__(block_threads, MIN_BLOCKS)
    depthwise_norm_fused(const DTYPE* x, const BlockWeights* weights, DTYPE* y) {
  const int rank = blockIdx.x % CLUSTER, first_channel = 8 * CHUNKS * rank;
  const unsigned tile = blockIdx.x / CLUSTER;
  const i64 image = tile / (TILES_DOWN * TILES_ACROSS);
  const int top = tile / TILES_ACROSS % TILES_DOWN * TILE_H, left = tile % TILES_ACROSS * TILE_W;
  if constexpr (CLUSTER > 1) {
    if (threadIdx.x == 0) {
      moments_landed().init(1);
      moments_landed().arrive_expecting(CLUSTER * tile_patches * sizeof(Moments));
      publish_barriers();
    }
    arrive_in_cluster();
  }
  copy_run<sizeof(BlockWeights), block_threads>(shared_memory() + WEIGHTS_AT, weights + rank);
  commit_copies();

  wait_for_previous_kernel();
  load_window(x + image * (HEIGHT * WIDTH * CHANNELS), top - PAD_TOP, left - PAD_LEFT, first_channel);
  wait_for_copies<0>();
  __syncthreads();
  PatchFilter().run();
  __syncthreads();
  find_statistics(rank);
  __syncthreads();
  store_normalised(y + image * (OUT_H * OUT_W * CHANNELS), top, left, first_channel);
}
