// The packed network, in the order of mma.sync's registers, and how a cluster shares it out.
//
// A layer is a run of tiles of 16 units. A tile has its biases in f32, and then for each step of 16 terms the
// 16 bytes of each lane.
#pragma once

#include "mlp/fused.cuh"

constexpr int tile_bias_bytes = 16 * sizeof(float), step_bytes = 32 * 16;

/// The first layer's steps come in pairs, for which a lane reads 8 neighbouring terms of x.
__device__ constexpr int steps_of(int layer) {
  return layer == 0 ? 2 * ceil_div(width(0), 32) : ceil_div(width(layer), 16);
}
__device__ constexpr int tiles_of(int layer) {
  return ceil_div(width(layer + 1), 16);
}
__device__ constexpr int tile_bytes_of(int layer) {
  return tile_bias_bytes + steps_of(layer) * step_bytes;
}
__device__ constexpr int packed_bytes_before(int layer) {
  int bytes = 0;
  for (int i = 0; i < layer; ++i) bytes += tiles_of(i) * tile_bytes_of(i);
  return bytes;
}

__device__ constexpr int block_tiles_of(int layer) {
  return ceil_div(tiles_of(layer), CLUSTER);
}

/// Each block takes a run of tiles. Warps that would be left without a tile split the steps instead.
template <int Layer>
struct Share {
  static constexpr int steps = steps_of(Layer), tiles = tiles_of(Layer), tile_bytes = tile_bytes_of(Layer);
  static constexpr int block_tiles = block_tiles_of(Layer), blocks = ceil_div(tiles, block_tiles);
  static constexpr int even_steps = ceil_div(steps, larger(WARPS / block_tiles, 1));
  // The first layer waits for memory, and so wants all the warps that it can get.
  static constexpr int warp_steps =
      Layer == 0 ? round_up(even_steps, 2) : smaller(larger(even_steps, LEAST_STEPS), steps);
  static constexpr int splits = ceil_div(steps, warp_steps);

  static __device__ int first_tile() { return blockIdx.x % CLUSTER * block_tiles; }
  /// Not positive in a block that sits the layer out.
  static __device__ int own_tiles() {
    return tiles == CLUSTER * block_tiles ? block_tiles : smaller(block_tiles, tiles - first_tile());
  }
};

template <int Layer, class Bias>
__global__ void pack_layer(const DTYPE* w, const Bias* bias, char* packed) {
  constexpr int steps = steps_of(Layer), tiles = tiles_of(Layer), tile_bytes = tile_bytes_of(Layer);
  constexpr int begin = packed_bytes_before(Layer);
  const PaddedLayer<Layer, Bias> layer{w, bias};
#pragma unroll 1
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < tiles * steps * 256; i += gridDim.x * blockDim.x) {
    const int tile = i / 256 / steps, step = i / 256 % steps, lane = i / 8 % 32, word = i / 2 % 4;
    const int unit = 16 * tile + lane / 4 + word % 2 * 8;
    const int term = i % 2 + (Layer == 0 ? step / 2 * 32 + lane % 4 * 8 + step % 2 * 4 + word / 2 * 2
                                         : step * 16 + lane % 4 * 2 + word / 2 * 8);
    char* const to = packed + begin + tile * tile_bytes;
    reinterpret_cast<DTYPE*>(to + tile_bias_bytes)[i % (256 * steps)] = layer.weight(unit, term);
    if (term == 0) reinterpret_cast<float*>(to)[lane / 4 * 2 + word % 2] = layer.bias(unit);
  }
}
