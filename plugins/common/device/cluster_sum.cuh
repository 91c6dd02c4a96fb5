// Adds up the sums of `Splits` blocks of a cluster that each took a part of k, always in the same order.
//
// The tile has `Strips` strips of 16 rows, each in the registers of one warp, `Count` sums to a lane. The
// blocks own the strips in turn, and the others send their sums to the owner's inbox.
#pragma once

#include "common/device/barrier.cuh"
#include "common/device/numeric.cuh"

template <int Splits, int Strips, int Count>
struct ClusterSum {
  static constexpr int strip_bytes = 32 * Count * sizeof(float);
  static constexpr int inbox_bytes = ceil_div(Strips, Splits) * (Splits - 1) * strip_bytes;

  char* inbox;
  Barrier delivered;
  int split;
  unsigned first_block, block_stride;  ///< The ranks of the splits in the cluster.

  /// One thread calls this, before the cluster first meets. The inbox serves one tile.
  __device__ void init() const {
    delivered.init(1);
    delivered.arrive_expecting(ceil_div(Strips - split, Splits) * (Splits - 1) * strip_bytes);
  }

  __device__ bool owns(int strip) const { return strip % Splits == split; }

  __device__ __forceinline__ void send(int strip, const float (&sums)[Count]) const {
    const int owner = strip % Splits;
    const SharedAddress to = shared_address(slot(strip, split - (split > owner ? 1 : 0)));
#pragma unroll
    for (int i = 0; i < Count; i += 4)
      delivered.send(first_block + owner * block_stride, to + 128 * i,
                     {sums[i], sums[i + 1], sums[i + 2], sums[i + 3]});
  }

  /// A warp must send all that it has to send before it calls this.
  __device__ __forceinline__ void gather(int strip, float (&sums)[Count]) const {
    delivered.wait</*FromCluster=*/true>(0);
#pragma unroll
    for (int sender = 0; sender < Splits - 1; ++sender) {
#pragma unroll
      for (int i = 0; i < Count; i += 4) {
        const auto values = load_packet<4>(slot(strip, sender) + 32 * i);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[i + j] += values.at[j];
      }
    }
  }

 private:
  __device__ const float* slot(int strip, int sender) const {
    return reinterpret_cast<float*>(inbox + (strip / Splits * (Splits - 1) + sender) * strip_bytes) +
           threadIdx.x % 32 * 4;
  }
};
