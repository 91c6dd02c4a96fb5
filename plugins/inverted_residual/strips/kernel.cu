// A narrow block in one launch. A warp takes a strip from x to y in its registers. If SPLIT warps share a
// strip's slices, they add up their sums in shared memory.
#include "inverted_residual/strip.cuh"

using OutputWords = PixelWords<LAST_TILES>;
using OutputSums = float[TILE_H][LAST_TILES][4];

/// The sums of the first warp of a strip start from the bias and the residual.
__device__ __forceinline__ void start_sums(OutputSums& sums, const Strip& strip, const DTYPE* bias,
                                           const DTYPE* residuals, bool is_first) {
  unsigned biases[LAST_TILES];
  OutputWords::load(biases, OutputWords::own(bias), is_first);
#pragma unroll
  for (int i = 0; i < 2 * TILE_H; ++i) {
    const int row = i / 2, side = i % 2;
    unsigned words[LAST_TILES];
    if constexpr (RESIDUAL)
      OutputWords::load(words, residuals + (row * OUT_W + side) * FILTERS,
                        is_first & strip.has_row(row) & strip.has_column(side));
#pragma unroll
    for (int j = 0; j < 2 * LAST_TILES; ++j) {
      const auto value = [&](unsigned word) { return to_float(same_bits<Packet<DTYPE, 2>>(word).at[j % 2]); };
      float& sum = sums[row][j / 2][2 * side + j % 2];
      sum = value(biases[j / 2]);
      if constexpr (RESIDUAL) sum += value(words[j / 2]);
    }
  }
}

__device__ __forceinline__ void store_sums(const OutputSums& sums, const Strip& strip, DTYPE* outputs,
                                           bool is_real) {
#pragma unroll
  for (int i = 0; i < 2 * TILE_H; ++i) {
    const int row = i / 2, side = i % 2;
    unsigned words[LAST_TILES];
#pragma unroll
    for (int j = 0; j < LAST_TILES; ++j)
      words[j] = hidden_pair<Activation::OUT_ACTIVATION>(sums[row][j][2 * side], sums[row][j][2 * side + 1]);
    OutputWords::store(outputs + (row * OUT_W + side) * FILTERS, words,
                       is_real & strip.has_row(row) & strip.has_column(side));
  }
}

/// The warps own the tiles of sums in turn, and an owner adds up the parts in the order of the warps.
__device__ __forceinline__ void add_and_store_sums(const OutputSums& sums, const Strip& strip, DTYPE* outputs,
                                                   bool is_real) {
  constexpr int tiles = TILE_H * LAST_TILES;
  const int part = StripFront::part(), first_warp = uniform_warp_index() - part;
  const auto inbox = [&](int from, int tile) -> float4& {
    return as<float4>(shared_memory() + INBOX_AT + 512 * ((first_warp + from) * tiles + tile) +
                      16 * lane_index());
  };
#pragma unroll
  for (int tile = 0; tile < tiles; ++tile)
    inbox(part, tile) = same_bits<float4>(sums[tile / LAST_TILES][tile % LAST_TILES]);
  __syncthreads();
#pragma unroll
  for (int first = 0; first < tiles; first += SPLIT) {
    const int tile = first + part, row = tile / LAST_TILES;
    if (tile >= tiles || !is_real || !strip.has_row(row)) break;
    float4 total = inbox(0, tile);
#pragma unroll
    for (int from = 1; from < SPLIT; ++from) {
      const float4 more = inbox(from, tile);
      total = {total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w};
    }
    auto* to = reinterpret_cast<unsigned*>(outputs + row * OUT_W * FILTERS +
                                           OutputWords::channel(tile % LAST_TILES, lane_index()));
    if (strip.has_column(0)) to[0] = hidden_pair<Activation::OUT_ACTIVATION>(total.x, total.y);
    if (strip.has_column(1)) to[FILTERS / 2] = hidden_pair<Activation::OUT_ACTIVATION>(total.z, total.w);
  }
}

__global__ void __launch_bounds__(block_threads, MIN_BLOCKS)
    inverted_residual_strips(i64 batch, const DTYPE* x, const char* weights, const DTYPE* project_bias,
                             DTYPE* y) {
  const unsigned index = blockIdx.x * STRIPS + uniform_warp_index() / SPLIT;
  const unsigned last = batch * (TILES_DOWN * TILES_ACROSS) - 1;
  const Strip strip(smaller(index, last));
  const i64 first_output = strip.image * (OUT_H * OUT_W * FILTERS) + strip.first_output() * FILTERS;

  prefetch_to_l2(project_bias);
  StripFront front(strip, x, weights);
  OutputSums sums;
  start_sums(sums, strip, project_bias, OutputWords::own(x + first_output), front.part() == 0);
  front.for_each_row([&](int, int row, const unsigned(&a)[4], const unsigned(&b)[LAST_TILES][2]) {
#pragma unroll
    for (int tile = 0; tile < LAST_TILES; ++tile) multiply_add<DTYPE>(sums[row][tile], a, b[tile]);
  });
  if constexpr (SPLIT == 1) store_sums(sums, strip, OutputWords::own(y + first_output), index <= last);
  if constexpr (SPLIT > 1) add_and_store_sums(sums, strip, y + first_output, index <= last);
}
