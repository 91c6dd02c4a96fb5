// The values of an epilogue's operands for a warp's strips of 16 rows, in the order of wgmma's sums.
#pragma once

#include "common/device/hopper/schedule.cuh"
#include "common/device/hopper/staged_operand.cuh"

namespace hopper {

template <class P>
using StripSlot = OperandSlot<typename P::Stored, 16, P::block_n, P::staged_n>;

/// It holds those that depend only on the column, spread over the lanes as the biases are.
template <class P>
class StripOperands {
  using Finish = typename P::Finish;
  using Out = typename P::Out;
  static constexpr unsigned per_image = Finish::of_kind(OperandKind::image_channel),
                            per_channel =
                                Finish::of_kind(OperandKind::channel) | (P::spans_images ? 0 : per_image),
                            per_pixel = Finish::of_kind(OperandKind::row);
  static constexpr unsigned per_column = P::rows_are_channels ? per_pixel : per_channel,
                            per_row = (P::rows_are_channels ? per_channel : per_pixel) |
                                      Finish::of_kind(OperandKind::scalar),
                            staged = P::staged_tiles > 0 ? Finish::first_per_output : 0,
                            unstaged = (Finish::per_output & ~staged) | (P::spans_images ? per_image : 0);

 public:
  /// Before a tile's products.
  __device__ __forceinline__ void expect(const Finish& finish, int m, const Tile& tile) {
    const i64 matrix = i64{tile.output} * m * P::n;
    // A block whose tile lies outside C gets here too.
#pragma unroll
    for (int i = 0; i < 2 * count; ++i) {
      const int column = tile.column + i / 2 * 64 + threadIdx.x % 32 * 2 + i % 2;
      finish.template load<per_column>(columns_[i / 2][i % 2], matrix + smaller(column, P::n - 1));
    }
    constexpr int threads = P::tile_sharers * warpgroup_threads;
    prefetch_operands<unstaged & Finish::per_output, Out, P::block_n>(
        finish, matrix + i64{tile.row} * P::n + tile.column, P::n, smaller(m - tile.row, P::block_m),
        P::n - tile.column, threadIdx.x % threads, threads);
  }

  class Strip {
   public:
    /// Rows past the end repeat the last, and their outputs are dropped.
    __device__ __forceinline__ void begin(const Finish& finish, int m, const Tile& tile, int row) {
      column_ = tile.column + threadIdx.x % 4 * 2;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int own_row = smaller<int>(row + 8 * half + threadIdx.x % 32 / 4, m - 1);
        first_[half] = (i64{tile.output} * m + own_row) * P::n;
        finish.template load<per_row>(rows_[half], first_[half]);
      }
    }

    /// Those of sums[2 * pair] and sums[2 * pair + 1]. The pairs must be taken in order.
    __device__ __forceinline__ void take(OperandValues (&values)[2], int pair, const Finish& finish,
                                         const StripOperands& tile, StripSlot<P> slot) {
      const int group = pair / 2, column = column_ + 8 * group;
      if (pair % 2 == 0) tile.in_group(group, group_);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
#pragma unroll
        for (int i = 0; i < OperandValues::count; ++i) {
          if (per_column >> i & 1) values[j].at[i] = group_[j].at[i];
          if (per_row >> i & 1) values[j].at[i] = rows_[pair % 2][0].at[i];
        }
        if constexpr (P::n % 2 != 0) {
          OperandValues one[1] = {values[j]};
          finish.template load<unstaged>(one, first_[pair % 2] + smaller(column + j, P::n - 1));
          values[j] = one[0];
        }
      }
      if constexpr (P::n % 2 == 0)
        finish.template load<unstaged>(values, first_[pair % 2] + smaller(column, P::n - 2));
      if constexpr (staged != 0) {
        const Packet<Out, 2> both = read(slot, pair);
        set_operand<staged>(values[0], to_float(both.at[0]));
        set_operand<staged>(values[1], to_float(both.at[1]));
      }
    }

   private:
    __device__ __forceinline__ Packet<Out, 2> read(StripSlot<P> slot, int pair) {
      const unsigned lane = threadIdx.x % 32;
      if constexpr (sizeof(Out) == 2) {
        if (pair % 4 == 0) {
          asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                       : "=r"(words_[0]), "=r"(words_[1]), "=r"(words_[2]), "=r"(words_[3])
                       : "r"(shared_address(slot.at(lane % 16, 4 * pair + lane / 16 * 8)))
                       : "memory");
        }
        return same_bits<Packet<Out, 2>>(words_[pair % 4]);
      } else {
        return load_packet<2>(slot.at(lane / 4, pair / 2 * 8 + lane % 4 * 2, pair % 2 * 8));
      }
    }

    int column_;
    i64 first_[2];  ///< The first outputs of this lane's two rows.
    OperandValues rows_[2][1], group_[2];
    unsigned words_[4];
  };

 private:
  static constexpr int count = ceil_div(P::block_n, 64);

  /// This lane's two of a group of 8 columns.
  __device__ __forceinline__ void in_group(int group, OperandValues (&values)[2]) const {
#pragma unroll
    for (int k = 0; k < 2 * OperandValues::count; ++k) {
      const int i = k / 2, j = k % 2;
      if (per_column >> i & 1)
        values[j].at[i] = __shfl_sync(~0U, columns_[group / 8][j][0].at[i], group % 8 * 4 + threadIdx.x % 4);
    }
  }

  OperandValues columns_[count][2][1];
};

}  // namespace hopper
