// The values of an epilogue's operands for a slab's sums, in which a lane has two filters of many pixels.
#pragma once

#include "common/device/hopper/staged_operand.cuh"
#include "conv2d/halo/layout.cuh"

/// The warps of a warpgroup write whole lines together. If the sum is split, each warp works alone, since its
/// block may not own the others' strips.
constexpr int writing_warps = SPLITS > 1 ? 1 : 4;

/// TMA loads the first large operand as a box that is as wide as that of x, so it has a row for each sum.
constexpr int staged_box_pixels = TILE_N * STAGED_H * BOX_W;
using PixelSlot =
    hopper::OperandSlot<OUT_DTYPE, round_up(staged_box_pixels, 8), 16 * writing_warps, STAGED_F>;

/// Those that stay the same for all tiles.
class FilterOperands {
 public:
  static constexpr unsigned fixed =
                                Finish::of_kind(OperandKind::scalar) | Finish::of_kind(OperandKind::channel),
                            staged = STAGED_TILES > 0 ? Finish::first_per_output : 0;

  /// Filters past the end repeat the last, and their outputs are dropped.
  __device__ __forceinline__ void load(const Finish& finish, int half, int filter) {
    filters_[half] = smaller(filter, FILTERS - 1);
    finish.load<fixed>(fixed_[half], output_offset(filters_[half], 0, 0));
  }

  /// For this lane's four sums among the 8 pixels from `first` on: two pixels of each filter.
  __device__ __forceinline__ void take(OperandValues (&values)[4][1], const Finish& finish, int batch,
                                       Tile tile, int first, PixelSlot slot) const {
    const unsigned lane = threadIdx.x % 32;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const unsigned pixel = first + lane % 4 * 2 + i % 2;
      const int image = TILE_N > 1 ? pixel / (BOX_H * BOX_W) : 0, row = pixel / BOX_W - image * BOX_H;
      values[i][0] = fixed_[i / 2][0];
      finish.load<~(fixed | staged)>(values[i],
                                     smaller(tile.image + image, batch - 1) * out_image_size +
                                         output_offset(filters_[i / 2], smaller(tile.row + row, OUT_H - 1),
                                                       smaller<int>(tile.column + pixel % BOX_W, OUT_W - 1)));
    }
    if constexpr (staged != 0) {
      const Packet<OUT_DTYPE, 4> four = read<OUT_DTYPE>(slot, first, lane);
#pragma unroll
      for (int i = 0; i < 4; ++i) hopper::set_operand<staged>(values[i][0], to_float(four.at[i]));
    }
  }

 private:
  template <class Element>
  __device__ __forceinline__ static Packet<Element, 4> read(PixelSlot slot, int first, unsigned lane) {
    const unsigned strip = threadIdx.x / 32 % writing_warps * 16;
    if constexpr (sizeof(Element) == 2) {
      uint2 words;
      asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                   : "=r"(words.x), "=r"(words.y)
                   : "r"(shared_address(slot.at(lane % 8, strip + lane / 8 % 2 * 8, first)))
                   : "memory");
      return same_bits<Packet<Element, 4>>(words);
    } else {
      Packet<Element, 4> four;
#pragma unroll
      for (int i = 0; i < 4; ++i)
        four.at[i] = *slot.at(lane % 4 * 2 + i % 2, strip + lane / 4 + i / 2 * 8, first);
      return four;
    }
  }

  int filters_[2];
  OperandValues fixed_[2][1];
};
