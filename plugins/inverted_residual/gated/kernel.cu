// The block with squeeze-and-excite, whose gates need the mean of a whole image, in two launches. In the
// first, each block stores its slices of a tile, and its own part of the squeeze's sums.
#include "inverted_residual/excitation.cuh"
#include "inverted_residual/hidden.cuh"

__global__ void __launch_bounds__(32 * WARPS, MIN_BLOCKS)
    inverted_residual_squeeze(const DTYPE* x, const char* expansions, const char* filters,
                              const DTYPE* squeeze_w, DTYPE* hidden, float* parts) {
  const Tile tile(blockIdx.x / SPLITS);
  const int split = blockIdx.x % SPLITS, first_slice = split * SLICES;
  char* weights = shared_memory();  // [SQUEEZE][16 * SLICES]
  char* channel_sums = shared_memory() + CHANNEL_SUMS_AT;

  copy_squeeze_weights<SLICES, 32 * WARPS>(weights, squeeze_w, first_slice);
  const auto store = [&](int slice, const Filtered& filtered) {
    DTYPE* to =
        hidden + (tile.image * ALL_SLICES + first_slice + slice) * image_pixels * 16 + 8 * filtered.half();
    filtered.for_each([&](int row, int column, Packet<unsigned, 4> words) {
      store_global_packet_if(tile.has_output(row, column) && first_slice + slice < ALL_SLICES,
                             to + 16 * tile.output(row, column), same_bits<Chunk>(words));
    });
    store_channel_sums(&as<float>(channel_sums + 64 * slice), filtered, tile);
  };
  for_each_hidden_slice(
      tile, first_slice, x, expansions, filters, [] {}, store);

  __syncthreads();
  sum_rows<SQUEEZE, 2 * SLICES, 32 * WARPS>(
      [&](int row, int chunk) {
        return dot(weights + 32 * SLICES * row + 16 * chunk, channel_sums + 32 * chunk);
      },
      [&](int row, float sum) {
        parts[(tile.image * SQUEEZE + row) * SQUEEZE_PARTS + tile.number * SPLITS + split] = sum;
      });
}
