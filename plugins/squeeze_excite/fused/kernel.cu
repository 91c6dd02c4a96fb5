// Squeeze-and-excite in one launch. A cluster takes an image, and its blocks share the channels. A crew has
// one thread for each of the block's chunks of 8 channels, and the CREWS take the pixels in turn. So a thread
// has ITEMS of them. If it HOLDS_PIXELS in registers, x is read only once.
#include "common/device/blocks/gating.cuh"
#include "common/device/overlap.cuh"

constexpr int chunks = 2 * SLICES, at_once = HOLDS_PIXELS ? ITEMS : 6;

/// A thread's chunk of `at_once` of its pixels.
class Items {
 public:
  const int crew = threadIdx.x / chunks, chunk = threadIdx.x % chunks;
  Chunk values[at_once];

  __device__ __forceinline__ void load(const DTYPE* x, int first) {
#pragma unroll
    for (int i = 0; i < at_once; ++i)
      values[i] = same_bits<Chunk>(load_or_zero<16>(place(x, first, i), has(first + i)));
  }

  __device__ __forceinline__ void store(DTYPE* y, int first, const Packet<Pair, 4>& gates) const {
#pragma unroll
    for (int i = 0; i < at_once; ++i) {
      auto pairs = same_bits<Packet<Pair, 4>>(values[i]);
#pragma unroll
      for (int j = 0; j < 4; ++j) pairs.at[j] = __hmul2(pairs.at[j], gates.at[j]);
      store_global_packet_if(has(first + i), place(y, first, i), same_bits<Chunk>(pairs));
    }
  }

 private:
  __device__ bool has(int item) const {
    return item * CREWS < pixels_left_;
  }

  template <class Element>
  __device__ Element* place(Element* images, int first, int i) const {
    return as_base(images + start_ + i64{first} * CREWS * HIDDEN) + i * CREWS * HIDDEN;
  }

  const int channel_ = 8 * (blockIdx.x % CLUSTER * chunks + chunk);
  const int pixels_left_ = crew < CREWS && channel_ < HIDDEN ? image_pixels - crew : 0;
  const i64 start_ = (i64{blockIdx.x / CLUSTER} * image_pixels + crew) * HIDDEN + channel_;
};

/// They lie after the barriers.
__device__ __forceinline__ char* sums_of_crew(int crew) {
  return shared_memory() + 16 + crew * CREW_BYTES;
}

__device__ __forceinline__ void sum_pixels(Items& items, const DTYPE* x) {
  Packet<float, 8> sums = {};
#pragma unroll 1
  for (int first = 0; first < ITEMS; first += at_once) {
    items.load(x, first);
#pragma unroll
    for (int i = 0; i < 8 * at_once; ++i) sums.at[i % 8] += to_float(items.values[i / 8].at[i % 8]);
  }
  if (items.crew < CREWS) as<Packet<float, 8>>(sums_of_crew(items.crew) + 32 * items.chunk) = sums;
}

__global__ void __launch_bounds__(block_threads, WARPS < 16 ? 16 / WARPS : 1)
    squeeze_excite_fused(const DTYPE* x, const DTYPE* squeeze_w, const DTYPE* squeeze_bias,
                         const char* excitations, DTYPE* y) {
  const Gating gating(squeeze_w, squeeze_bias, excitations);
  gating.copy_weights();
  commit_copies();
  Items items;
  wait_for_previous_kernel();
  sum_pixels(items, x);
  __syncthreads();
  sum_rows<8 * chunks, CREWS, block_threads>(
      [](int channel, int crew) { return as<float>(sums_of_crew(crew) + 4 * channel); },
      [&](int channel, float sum) { as<float>(gating.channel_sums + 4 * channel) = sum; });
  wait_for_copies<0>();
  __syncthreads();
  gating.run();

  const auto gates = as<Packet<Pair, 4>>(gating.gates + 16 * items.chunk);
#pragma unroll 1
  for (int first = 0; first < ITEMS; first += at_once) {
    if constexpr (!HOLDS_PIXELS) items.load(x, first);
    items.store(y, first, gates);
  }
}
