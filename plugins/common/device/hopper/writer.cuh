// Takes a warp's strips of 16 rows to C or, if k is in `parts`, their bare sums to a workspace.
#pragma once

#include "common/device/hopper/schedule.cuh"
#include "common/device/hopper/strip_operands.cuh"
#include "common/device/strip_store.cuh"

namespace hopper {

struct NoBuffer {
  static constexpr int bytes = 0;
  __device__ explicit NoBuffer(char*) {}
};

/// A tile's biases, spread over a warp's lanes. They are requested before the products and needed after.
template <class P>
class Biases {
  using Out = typename P::Out;
  using Pair = Packet<Out, 2>;

 public:
  __device__ void request(const Out* bias, int first_column) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const int column = first_column + 64 * i + threadIdx.x % 32 * 2;
      if constexpr (P::n % 2 == 0) {
        pairs_[i] = load_packet<2>(bias + smaller(column, P::n - 2));
      } else {
        pairs_[i] = {bias[smaller(column, P::n - 1)], bias[smaller(column + 1, P::n - 1)]};
      }
    }
  }

  /// This lane's two of a group of 8 columns.
  __device__ Pair in_group(int group) const {
    using Word = typename Select<sizeof(Pair) == 4, unsigned, unsigned long long>::Type;
    return same_bits<Pair>(
        __shfl_sync(~0U, same_bits<Word>(pairs_[group / 8]), group % 8 * 4 + threadIdx.x % 4));
  }

 private:
  static constexpr int count = ceil_div(P::block_n, 64);
  Pair pairs_[count];
};

/// The same where each row has a bias. A lane holds those of its own rows.
template <class P>
class RowBiases {
  using Out = typename P::Out;

 public:
  __device__ void request(const Out* bias, int first_row, int m) {
    const int warp = threadIdx.x / 32;
    first_row += warp / 4 % P::tile_sharers * P::slabs * 64 + warp % 4 * 16 + threadIdx.x % 32 / 4;
#pragma unroll
    for (int i = 0; i < 2 * P::slabs; ++i)
      values_[i / 2][i % 2] = bias[smaller(first_row + i / 2 * 64 + i % 2 * 8, m - 1)];
  }

  /// For both columns of a pair in the upper or the lower half of a strip.
  __device__ Packet<Out, 2> in_strip(int strip, int half) const {
    static_assert(P::slabs <= 2, "a choice between two keeps them in registers");
    const Out value = strip / 4 % P::slabs == 0 ? values_[0][half] : values_[P::slabs - 1][half];
    return {value, value};
  }

 private:
  Out values_[P::slabs][2];
};

template <class P>
class Writer {
  using Out = typename P::Out;
  using Stored = typename P::Stored;
  using Finish = typename P::Finish;
  using Buffered = typename Select<P::store == Store::tma, TmaStripStore<Stored, P::store_n>,
                                   RealigningStripStore<Stored, P::pitch, P::store_n>>::Type;
  using Buffer = typename Select<P::store == Store::direct, NoBuffer, Buffered>::Type;
  static constexpr bool adds_bias = HAS_BIAS && P::parts == 1,
                        has_operands = Finish::has_expression && P::parts == 1;

 public:
  static constexpr int warp_bytes = Buffer::bytes;

  /// `buffer` has `warp_bytes` for this warp alone.
  __device__ Writer(int m, Finish finish, Stored* c, char* buffer)
      : m_(m), finish_(finish), scale_(finish.scale()), c_(c), buffer_(buffer) {}

  __device__ void expect(const Tile& tile) {
    if constexpr (adds_bias && P::rows_are_channels) biases_.request(finish_.bias, tile.row, m_);
    if constexpr (adds_bias && !P::rows_are_channels) biases_.request(finish_.bias, tile.column);
    if constexpr (has_operands) operands_.expect(finish_, m_, tile);
  }

  template <class Map>
  __device__ __forceinline__ void store(const float (&sums)[P::block_n / 2], const Map& map, const Tile& tile,
                                        int strip, StripSlot<P> staged) {
    const int row = tile.row + 16 * strip;
    if (row >= m_) return;
    typename StripOperands<P>::Strip operands;
    if constexpr (has_operands) operands.begin(finish_, m_, tile, row);
    Packet<Out, 2> offsets{};
    const auto pair = [&](int i) {
      if constexpr (P::parts > 1) {
        return pair_from_floats<Stored>(sums[2 * i], sums[2 * i + 1]);
      } else {
        if constexpr (P::rows_are_channels) {
          if (adds_bias) offsets = biases_.in_strip(strip, i % 2);
        } else {
          if (adds_bias && i % 2 == 0) offsets = biases_.in_group(i / 2);
        }
        OperandValues values[2];
        if constexpr (has_operands) operands.take(values, i, finish_, operands_, staged);
        const auto finished = [&](int j) {
          const int column = tile.column + i / 2 * 8 + threadIdx.x % 4 * 2 + j;
          float value = finish_(sums[2 * i + j], to_float(offsets.at[j]), scale_, values[j]);
          if constexpr (P::rounds_to_tf32) value = from_float<tf32>(value).value;
          return P::pitch > P::n && column >= P::n ? 0.0f : value;
        };
        return pair_from_floats<Stored>(finished(0), finished(1));
      }
    };
    const StripTarget<Stored, P::pitch> to{c_ + (i64{tile.output} * m_ + row) * P::pitch + tile.column,
                                           m_ - row, P::pitch - tile.column};
    if constexpr (P::store == Store::tma) {
      buffer_.template store<P::block_n>(map, {tile.column, row, tile.output}, pair);
    } else if constexpr (P::store == Store::realigned) {
      buffer_.template store<P::block_n>(to, pair);
    } else {
      store_strip_directly<P::block_n>(to, pair);
    }
  }

 private:
  int m_;
  Finish finish_;
  float scale_;
  Stored* c_;
  Buffer buffer_;
  typename Select<P::rows_are_channels, RowBiases<P>, Biases<P>>::Type biases_;
  StripOperands<P> operands_;
};

}  // namespace hopper
