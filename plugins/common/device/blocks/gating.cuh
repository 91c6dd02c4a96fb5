// Squeeze-and-excite in a cluster that has a whole image, and whose blocks share the channels. They send each
// other their parts of the squeeze's sums. `GatingLayout` in blocks/gates.hpp sizes it.
#pragma once

#include "common/device/barrier.cuh"
#include "common/device/blocks/gates.cuh"

constexpr int block_threads = 32 * WARPS, part_bytes = 32 * squeeze_chunks;

/// From the sums of a block's channels to their gates. Unless it HOLDS_GATES, the weights stay in global
/// memory.
class Gating {
 public:
  char* const channel_sums = shared_memory() + CHANNEL_SUMS_AT;
  char* const gates = shared_memory() + GATES_AT;

  __device__ Gating(const DTYPE* squeeze_w, const DTYPE* squeeze_bias, const char* excitations)
      : squeeze_w_(squeeze_w), excitations_(excitations + rank_ * excite_bytes) {
    if constexpr (CLUSTER > 1) {
      if (threadIdx.x == 0) {
        parts_landed().init(1);
        parts_landed().arrive_expecting((CLUSTER - 1) * 16 * ceil_div(SQUEEZE, 4));
        publish_barriers();
      }
      arrive_in_cluster();
    }
    start_squeezed<block_threads>(squeezed_, squeeze_bias);
  }

  __device__ __forceinline__ void copy_weights() const {
    if constexpr (HOLDS_GATES) {
      copy_squeeze_weights<SLICES, block_threads>(shared_memory() + SQUEEZE_AT, squeeze_w_, rank_ * SLICES);
      copy_run<excite_bytes, block_threads>(shared_memory() + EXCITE_AT, excitations_);
    }
  }

  /// The whole block calls this, once it has all `channel_sums`.
  __device__ __forceinline__ void run() const {
    sum_rows<SQUEEZE, 2 * SLICES, block_threads>(
        [&](int row, int chunk) { return squeeze_term(row, chunk); },
        [&](int row, float sum) { as<float>(part(rank_) + 4 * row) = sum; });
    __syncthreads();
    if constexpr (CLUSTER > 1) exchange_parts();
    for_each_in_block<SQUEEZE, block_threads>([&](int row) {
      float sum = 0;
#pragma unroll
      for (int block = 0; block < CLUSTER; ++block) sum += as<float>(part(block) + 4 * row);
      finish_squeezed(squeezed_, row, sum);
    });
    __syncthreads();
    find_gates<block_threads>(gates, HOLDS_GATES ? shared_memory() + EXCITE_AT : excitations_, squeezed_);
    __syncthreads();
  }

 private:
  __device__ static Barrier parts_landed() {
    return {shared_address(shared_memory() + 8)};
  }
  __device__ static char* part(int block) {
    return shared_memory() + PARTS_AT + block * part_bytes;
  }

  __device__ __forceinline__ float squeeze_term(int row, int chunk) const {
    const char* sums = channel_sums + 32 * chunk;
    if constexpr (HOLDS_GATES)
      return dot(shared_memory() + SQUEEZE_AT + 32 * SLICES * row + 16 * chunk, sums);
    const int channel = 16 * SLICES * rank_ + 8 * chunk;
    const float term =
        dot(reinterpret_cast<const char*>(squeeze_w_ + row * HIDDEN + smaller(channel, HIDDEN - 8)), sums);
    return channel < HIDDEN ? term : 0.0f;
  }

  __device__ __forceinline__ void exchange_parts() const {
    wait_for_cluster();
    for_each_in_block<CLUSTER * ceil_div(SQUEEZE, 4), block_threads>([&](unsigned i) {
      char* four = part(rank_) + i / CLUSTER * 16;
      if (i % CLUSTER != rank_) parts_landed().send(i % CLUSTER, shared_address(four), as<float4>(four));
    });
    parts_landed().wait</*FromCluster=*/true>(0);
  }

  const int rank_ = blockIdx.x % CLUSTER;
  char* const squeezed_ = shared_memory() + SQUEEZED_AT;
  const DTYPE* const squeeze_w_;
  const char* const excitations_;
};
