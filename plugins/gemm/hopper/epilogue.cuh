// Takes a warp's 16 rows of sums to C, with bias and activation.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/wgmma.cuh"

using Pair = Packet<OUT_DTYPE, 2>;

/// C, for rows that TMA can address or for any others.
using Output = Select<TMA_STORE, TensorMap, OUT_DTYPE*>::Type;

class Epilogue {
 public:
  static constexpr int buffer_bytes = 16 * STORE_N * 2;
  static constexpr int warp_bytes = TMA_STORE ? 2 * buffer_bytes : 0;

  /// `buffers` has `warp_bytes` for this warp alone.
  __device__ Epilogue(const OUT_DTYPE* bias, int m, SharedAddress buffers)
      : bias_(bias), m_(m), buffers_(buffers) {}

  /// STORE_N columns at a time go through one of two buffers, so that filling one overlaps the store of the
  /// other.
  __device__ void store(const float (&sums)[BLOCK_N / 2], const TensorMap& c, int matrix, int row,
                        int column) {
#pragma unroll
    for (int left = 0; left < BLOCK_N; left += STORE_N) {
      const SharedAddress buffer = buffers_ + (stores_++ & 1) * buffer_bytes;
      if (lane_ == 0) wait_for_store_reads<1>();
      __syncwarp();
#pragma unroll
      for (int step = 0; step < STORE_N; step += 16) {
        unsigned quarters[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const Pair pair = finish(sums, (left + step) / 2 + 2 * i, column);
          memcpy(&quarters[i], &pair, sizeof(unsigned));
        }
        const SharedAddress to = buffer + 2 * (lane_ % 16 * STORE_N + step + lane_ / 16 * 8);
        asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                         swizzled<2 * STORE_N>(to)),
                     "r"(quarters[0]), "r"(quarters[1]), "r"(quarters[2]), "r"(quarters[3])
                     : "memory");
      }
      publish_shared_writes();
      __syncwarp();
      if (lane_ == 0) c.store({column + left, row, matrix}, buffer);
    }
  }

  __device__ void store(const float (&sums)[BLOCK_N / 2], OUT_DTYPE* c, int matrix, int row,
                        int column) const {
    row += lane_ / 4;
    OUT_DTYPE* const first = c + (i64{matrix} * m_ + row) * N + column_of(0, column);
#pragma unroll
    for (int i = 0; i < BLOCK_N / 2; i += 2) {
      const int down = i / 2 % 2 * 8, at = column_of(i, column);
      if (row + down >= m_ || at >= N) continue;
      OUT_DTYPE* const to = first + i64{down} * N + i / 4 * 8;
      const Pair pair = finish(sums, i, column);
      if constexpr (N % 2 == 0) {
        store_packet(to, pair);
      } else {
        to[0] = pair.at[0];
        if (at + 1 < N) to[1] = pair.at[1];
      }
    }
  }

  /// The block's shared memory must outlive the stores.
  __device__ void drain() const {
    if (TMA_STORE && lane_ == 0) wait_for_store_reads<0>();
  }

 private:
  __device__ int column_of(int i, int tile_column) const {
    return tile_column + i / 4 * 8 + lane_ % 4 * 2;
  }

  __device__ Pair finish(const float (&sums)[BLOCK_N / 2], int i, int tile_column) const {
    Pair pair;
#pragma unroll
    for (int j = 0; j < 2; ++j) {
      const int at = column_of(i, tile_column) + j;
      const float biased = HAS_BIAS && at < N ? sums[i + j] + to_float(__ldg(bias_ + at)) : sums[i + j];
      pair.at[j] = from_float<OUT_DTYPE>(activate<Activation::ACTIVATION>(biased));
    }
    return pair;
  }

  const OUT_DTYPE* bias_;
  int m_;
  SharedAddress buffers_;
  int lane_ = threadIdx.x % 32;
  unsigned stores_ = 0;
};
