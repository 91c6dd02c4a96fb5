// For a last axis of a few channels, each of which is a plane of the input. A thread reads a packet of pixels
// from each plane, and interleaves them in its registers into as many neighbouring packets of y.
using Index = int;

#include "common/device/overlap.cuh"
#include "pointwise/evaluate.cuh"

constexpr int pixel_axis = last_axis - 1, channels = side(last_axis);
static_assert(side(pixel_axis) % VECTOR == 0, "a packet of pixels lies within one row");

using Written = Packet<DTYPE, VECTOR>;

__global__ void __launch_bounds__(THREADS) pointwise_interleave(i64 batch, Buffers buffers, DTYPE* y) {
  const auto tasks = static_cast<unsigned>(batch * (ITEM / channels / VECTOR));
  const unsigned task = blockIdx.x * THREADS + threadIdx.x, lane = threadIdx.x % 32;
  Place place = place_number(smaller(task, tasks - 1), [](int axis) {
    return axis == last_axis ? channels : axis == pixel_axis ? VECTOR : 1;
  });
  wait_for_previous_kernel();

  Values<VECTOR> mixed[channels];
#pragma unroll
  for (int channel = 0; channel < channels; ++channel) {
    place.at[last_axis] = channel;
    const Values<VECTOR> plane = evaluate<VECTOR, pixel_axis>(buffers, place);
#pragma unroll
    for (int pixel = 0; pixel < VECTOR; ++pixel) {
      const int i = pixel * channels + channel;
      mixed[i / VECTOR].at[i % VECTOR] = plane.at[pixel];
    }
  }

  if constexpr (STAGED) {
    // The warp trades its packets, so that each of its stores is contiguous.
    __shared__ Written stage[THREADS / 32][32 * channels];
#pragma unroll
    for (int i = 0; i < channels; ++i)
      stage[threadIdx.x / 32][lane * channels + i] = narrowed<DTYPE>(mixed[i]);
    __syncwarp();
#pragma unroll
    for (int i = 0; i < channels; ++i) {
      const unsigned packet = (task - lane) * channels + 32 * i + lane;
      store_global_packet_if(packet < tasks * channels, y + i64{packet} * VECTOR,
                             stage[threadIdx.x / 32][32 * i + lane]);
    }
  } else {
#pragma unroll
    for (int i = 0; i < channels; ++i)
      store_global_packet_if(task < tasks, y + (i64{task} * channels + i) * VECTOR,
                             narrowed<DTYPE>(mixed[i]));
  }
}
