// A thread makes ITEMS packets of y, and reads for all of them before it writes any.
using Index = int;

#include "common/device/overlap.cuh"
#include "pointwise/evaluate.cuh"

static_assert(side(last_axis) % VECTOR == 0, "a packet lies within one row");

__global__ void __launch_bounds__(THREADS) pointwise_vector(i64 batch, Buffers buffers, DTYPE* y) {
  const auto packets = static_cast<unsigned>(batch * (item_elements(buffers) / VECTOR));
  const unsigned first = blockIdx.x * (THREADS * ITEMS) + threadIdx.x;
  wait_for_previous_kernel();

  Values<VECTOR> results[ITEMS];
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    // Past the end it reads the last packet again, which takes no branch.
    const unsigned packet = smaller(first + i * THREADS, packets - 1);
    results[i] = evaluate<VECTOR>(
        buffers, place_number(
                     packet, [](int axis) { return axis == last_axis ? VECTOR : 1; }, buffers.length));
  }
#pragma unroll
  for (int i = 0; i < ITEMS; ++i) {
    const unsigned packet = first + i * THREADS;
    store_global_packet_if(packet < packets, y + i64{packet} * VECTOR, narrowed<DTYPE>(results[i]));
  }
}
