// One element at a time, for any size and alignment.
using Index = long long;

#include "pointwise/evaluate.cuh"

__global__ void __launch_bounds__(THREADS) pointwise_portable(i64 batch, Buffers buffers, WRITTEN* y) {
  for_each_in_grid(batch * item_elements(buffers), [&](i64 i) {
    const Place place = place_number(
        i, [](int /*axis*/) { return 1; }, buffers.length);
    y[i] = static_cast<WRITTEN>(evaluate<1>(buffers, place).at[0]);
  });
}

#if AVERAGES
/// A block makes 32 elements of y, and its warps take the tokens in turn.
__global__ void __launch_bounds__(THREADS) pointwise_average(i64 batch, Buffers buffers, WRITTEN* y) {
  constexpr int warps = THREADS / 32;
  __shared__ float sums[warps][32];
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  const i64 i = folded_block_index() * 32 + lane, count = batch * (ITEM / side(0));
  Place place = place_number(
      smaller(i, count - 1), [](int /*axis*/) { return 1; }, /*length=*/1);
  float sum = 0;
#pragma unroll 4
  for (place.at[0] = warp; place.at[0] < buffers.length; place.at[0] += warps)
    sum += evaluate<1>(buffers, place).at[0];
  sums[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || i >= count) return;
  for (int other = 1; other < warps; ++other) sum += sums[other][lane];
  y[i] = static_cast<WRITTEN>(sum / static_cast<float>(buffers.length));
}
#endif
