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
