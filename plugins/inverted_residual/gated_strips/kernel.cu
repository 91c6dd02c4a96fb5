// A narrow block with squeeze-and-excite. The first launch stores each strip's hidden values, and takes them
// through the squeeze's weights. The second is that of `gated`.
#include "inverted_residual/excitation.cuh"
#include "inverted_residual/strip.cuh"

/// Adds up the warp's columns.
__device__ __forceinline__ void store_part(float* part, const float (&sums)[LAST_TILES][4],
                                           const Strip& strip) {
#pragma unroll
  for (int i = 0; i < 2 * LAST_TILES; ++i) {
    const auto& tile = sums[i / 2];
    float sum = (strip.has_column(0) ? tile[i % 2] : 0.0f) + (strip.has_column(1) ? tile[2 + i % 2] : 0.0f);
#pragma unroll
    for (int distance = 4; distance < 32; distance *= 2) sum += __shfl_xor_sync(~0U, sum, distance);
    const int row = PixelWords<LAST_TILES>::channel(i / 2, lane_index()) + i % 2;
    if (lane_index() < 4 && row < SQUEEZE) part[row * SQUEEZE_PARTS] = sum;
  }
}

__global__ void __launch_bounds__(block_threads, MIN_BLOCKS)
    inverted_residual_squeeze_strips(i64 batch, const DTYPE* x, const char* weights, DTYPE* hidden,
                                     float* parts) {
  const unsigned index = blockIdx.x * STRIPS + uniform_warp_index() / SPLIT;
  const unsigned last = batch * (TILES_DOWN * TILES_ACROSS) - 1;
  const Strip strip(smaller(index, last));
  hidden += strip.image * (ALL_SLICES * image_pixels * 16) + strip.first_output() * 16 + lane_index() % 4 * 4;

  StripFront front(strip, x, weights);
  float sums[LAST_TILES][4] = {};
  front.for_each_row([&](int slice, int row, const unsigned(&a)[4], const unsigned(&b)[LAST_TILES][2]) {
    if (!strip.has_row(row)) return;
#pragma unroll
    for (int side = 0; side < 2; ++side)
      store_global_packet_if((index <= last) & strip.has_column(side),
                             as_base(hidden + slice * image_pixels * 16) + (row * OUT_W + side) * 16,
                             same_bits<Packet<DTYPE, 4>>(uint2{a[side], a[2 + side]}));
#pragma unroll
    for (int tile = 0; tile < LAST_TILES; ++tile) multiply_add<DTYPE>(sums[tile], a, b[tile]);
  });
  if (index <= last)
    store_part(parts + strip.image * (SQUEEZE * SQUEEZE_PARTS) + strip.number * SPLIT + front.part(), sums,
               strip);
}
