// Finishes the pairs of a gate or of a rotary embedding in the registers of wgmma.
//
// wgmma gives a lane two neighbouring columns in each group of 8. The weights are packed so that those two
// are a pair, and so that VECTOR groups hold neighbouring pairs. A lane then finishes and stores a run of
// VECTOR outputs with no help from another.
#pragma once

#include "common/device/activation.cuh"
#include "common/device/hopper/product.cuh"
#include "common/device/values.cuh"
#include "norm_linear/pair.cuh"

using Element = DTYPE;

/// The pair whose sums are in this column of the product and its neighbour.
__device__ __forceinline__ int pair_in(int column) {
  return column / (8 * VECTOR) * (4 * VECTOR) + column % 8 / 2 * VECTOR + column / 8 % VECTOR;
}

struct PairOperands {
  const Element *packed_bias, *cosines, *sines;
};

/// Takes the place of hopper::Writer.
template <class Plan>
class PairWriter {
  using Run = Packet<Element, VECTOR>;
  using Sums = Values<VECTOR>[2];  ///< The first and the second of each pair in a run.
  static constexpr int runs = BLOCK_N / (8 * VECTOR);

  /// For the first and the second of each pair in a run.
  struct Angles {
    Run cosines[2], sines[2];
  };
  /// A narrow tile has the registers to load them before its products, and too little work to hide them
  /// later.
  static constexpr bool loads_angles_early = !GATED && Plan::slabs == 1 && BLOCK_N <= 64;

 public:
  static constexpr int warp_bytes = 0;

  __device__ PairWriter(int rows, PairOperands operands, Element* y, char* /*buffer*/)
      : rows_(rows), operands_(operands), y_(y) {}

  __device__ void expect(const hopper::Tile& tile) {
    biases_.request(operands_.packed_bias, tile.column);
    if constexpr (loads_angles_early) {
      const int strip = threadIdx.x / 32 % (4 * Plan::tile_sharers);
#pragma unroll
      for (int i = 0; i < 2 * runs; ++i)
        early_[i / runs][i % runs] = angles_of(row_of(tile, strip, i / runs), pair_of(tile, i % runs));
    }
  }

  /// It finishes a row before it stores any of it, so that the loads of its angles go out together.
  __device__ __forceinline__ void store(const typename Plan::SlabSums& sums, const auto& /*map*/,
                                        const hopper::Tile& tile, int strip,
                                        hopper::StripSlot<Plan> /*staged*/) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = row_of(tile, strip, half);
      Run finished[runs][2];
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        Sums values;
        add_biases(values, sums, run, half);
        if constexpr (GATED) {
          gate(values);
        } else if constexpr (loads_angles_early) {
          turn(values, early_[half][run], pair_of(tile, run));
        } else {
          turn(values, angles_of(row, pair_of(tile, run)), pair_of(tile, run));
        }
        finished[run][0] = narrowed<Element>(values[0]);
        finished[run][1] = narrowed<Element>(values[1]);
      }
#pragma unroll
      for (int run = 0; run < runs; ++run) {
        const int index = index_of(tile, run);
        if (row >= rows_ || index >= PAIRS) continue;
        store_global_packet(y_ + i64{row} * FILTERS + Pair(index).first, finished[run][0]);
        if (!GATED) store_global_packet(y_ + i64{row} * FILTERS + Pair(index).second, finished[run][1]);
      }
    }
  }

 private:
  __device__ static int row_of(const hopper::Tile& tile, int strip, int half) {
    return tile.row + 16 * strip + 8 * half + threadIdx.x % 32 / 4;
  }
  /// Of the first pair in a run.
  __device__ static int index_of(const hopper::Tile& tile, int run) {
    return tile.column / 2 + (4 * run + threadIdx.x % 4) * VECTOR;
  }
  __device__ static Pair pair_of(const hopper::Tile& tile, int run) {
    return Pair(smaller(index_of(tile, run), PAIRS - VECTOR));
  }

  __device__ __forceinline__ void add_biases(Sums& values, const typename Plan::SlabSums& sums, int run,
                                             int half) const {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i) {
      const int group = run * VECTOR + i;
      const Values<2> biases = widened(biases_.in_group(group));
      values[0].at[i] = sums[4 * group + 2 * half] + biases.at[0];
      values[1].at[i] = sums[4 * group + 2 * half + 1] + biases.at[1];
    }
  }

  __device__ __forceinline__ static void gate(Sums& values) {
#pragma unroll
    for (int i = 0; i < VECTOR; ++i)
      values[0].at[i] = activate<Activation::ACTIVATION>(values[0].at[i]) * values[1].at[i];
  }

  /// Columns that do not turn load angles too, which takes no branch.
  __device__ __forceinline__ Angles angles_of(int row, Pair pair) const {
    Angles angles;
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const i64 angle = angle_of(smaller(row, rows_ - 1), side == 0 ? pair.first : pair.second);
      angles.cosines[side] = load_packet<VECTOR>(operands_.cosines + angle);
      angles.sines[side] = load_packet<VECTOR>(operands_.sines + angle);
    }
    return angles;
  }

  __device__ __forceinline__ static void turn(Sums& values, const Angles& angles, Pair pair) {
    const Sums before = {values[0], values[1]};
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      const Values<VECTOR> cosines = widened(angles.cosines[side]), sines = widened(angles.sines[side]);
#pragma unroll
      for (int i = 0; i < VECTOR; ++i) {
        const float other = side == 0 ? -before[1].at[i] : before[0].at[i];
        if (pair.first < ROTATED)
          values[side].at[i] = before[side].at[i] * cosines.at[i] + other * sines.at[i];
      }
    }
  }

  int rows_;
  PairOperands operands_;
  Element* y_;
  hopper::Biases<Plan> biases_;
  Angles early_[2][loads_angles_early ? runs : 1];
};
