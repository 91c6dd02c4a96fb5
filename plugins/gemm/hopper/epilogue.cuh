// Takes a warp's strips of 16 rows to C or, if k is in PARTS, their bare sums to a workspace.
#pragma once

#include "common/device/strip_store.cuh"
#include "gemm/finish.cuh"
#include "gemm/hopper/schedule.cuh"

enum class Store { direct, tma, realigned };

using Stored = Select<PARTS == 1, OUT_DTYPE, float>::Type;

/// Where TMA cannot address C, its place is taken by a second pointer.
using MapOfC = Select<HAS_MAP_OF_C, TensorMap, Stored*>::Type;

struct NoBuffer {
  static constexpr int bytes = 0;
  __device__ explicit NoBuffer(char*) {}
};

/// A tile's biases, spread over a warp's lanes. They are requested before the products and needed after.
class Biases {
  using Pair = Packet<OUT_DTYPE, 2>;

 public:
  __device__ void request(const OUT_DTYPE* bias, int first_column) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int column = first_column + 64 * i + threadIdx.x % 32 * 2;
      if constexpr (N % 2 == 0) {
        pairs_[i] = load_packet<2>(bias + smaller(column, N - 2));
      } else {
        pairs_[i] = {bias[smaller(column, N - 1)], bias[smaller(column + 1, N - 1)]};
      }
    }
  }

  /// This lane's two of a group of 8 columns.
  __device__ Pair in_group(int group) const {
    using Word = Select<sizeof(Pair) == 4, unsigned, unsigned long long>::Type;
    return same_bits<Pair>(
        __shfl_sync(~0U, same_bits<Word>(pairs_[group / 8]), group % 8 * 4 + threadIdx.x % 4));
  }

 private:
  static constexpr int count = ceil_div(BLOCK_N, 64);
  Pair pairs_[count];
};

template <Store Way>
class Epilogue {
  using Buffered = typename Select<Way == Store::tma, TmaStripStore<Stored, STORE_N>,
                                   RealigningStripStore<Stored, N, STORE_N>>::Type;
  using Buffer = typename Select<Way == Store::direct, NoBuffer, Buffered>::Type;
  static constexpr bool adds_bias = HAS_BIAS && PARTS == 1;

 public:
  static constexpr int warp_bytes = Buffer::bytes;

  /// `buffer` has `warp_bytes` for this warp alone.
  __device__ Epilogue(int m, Finish finish, Stored* c, char* buffer)
      : m_(m), bias_(finish.bias), scale_(finish.scale()), c_(c), buffer_(buffer) {}

  template <class Map>
  __device__ static void prefetch(const Map& map) {
    if constexpr (Way == Store::tma) map.prefetch();
  }

  __device__ void expect(const Tile& tile) {
    if constexpr (adds_bias) biases_.request(bias_, tile.column);
  }

  template <class Map>
  __device__ __forceinline__ void store(const float (&sums)[BLOCK_N / 2], const Map& map, const Tile& tile,
                                        int strip) {
    const int row = tile.row + 16 * strip;
    if (row >= m_) return;
    Packet<OUT_DTYPE, 2> offsets{};
    const auto pair = [&](int i) {
      if constexpr (PARTS > 1) {
        return pair_from_floats<Stored>(sums[2 * i], sums[2 * i + 1]);
      } else {
        if (adds_bias && i % 2 == 0) offsets = biases_.in_group(i / 2);
        return pair_from_floats<Stored>(Finish::apply(sums[2 * i], scale_, to_float(offsets.at[0])),
                                        Finish::apply(sums[2 * i + 1], scale_, to_float(offsets.at[1])));
      }
    };
    const StripTarget<Stored, N> to{c_ + (i64{tile.output} * m_ + row) * N + tile.column, m_ - row,
                                    N - tile.column};
    if constexpr (Way == Store::tma) {
      buffer_.template store<BLOCK_N>(map, {tile.column, row, tile.output}, pair);
    } else if constexpr (Way == Store::realigned) {
      buffer_.template store<BLOCK_N>(to, pair);
    } else {
      store_strip_directly<BLOCK_N>(to, pair);
    }
  }

 private:
  int m_;
  const OUT_DTYPE* bias_;
  float scale_;
  Stored* c_;
  Buffer buffer_;
  Biases biases_;
};
