// The last 1x1 convolution, from hidden values in shared memory to y. `ProjectionLayout` sizes it.
//
// A block has STEPS slices of the hidden channels, and UNITS units of 16 filters. A piece is 8 pixels of one
// unit, of which a lane has 4 neighbouring filters. The blocks of a cluster have different slices. They own
// the pieces in turn, and an owner adds up the parts in the order of the blocks.
#pragma once

#include "common/device/barrier.cuh"
#include "common/device/blocks/values.cuh"
#include "common/device/epilogue.cuh"

/// Packed as [block of filters][slice][unit][lane].
template <int Hidden>
__global__ void pack_projection(int length, const DTYPE* w, DTYPE* packed) {
  for_each_in_grid(length, [&](int i) {
    const int lane = i / 8 % 32, slice = i / (256 * UNITS) % (CLUSTER * STEPS);
    const int unit = i / (256 * UNITS * CLUSTER * STEPS) * UNITS + i / 256 % UNITS;
    const int filter = 16 * unit + lane / 8 * 4 + i / 4 % 2 * 2 + lane / 4 % 2;
    const int term = 16 * slice + i / 2 % 2 * 8 + lane % 4 * 2 + i % 2;
    packed[i] = filter < FILTERS && term < Hidden ? w[filter * Hidden + term] : from_float<DTYPE>(0);
  });
}

constexpr int projection_bytes = 512 * STEPS * UNITS;

/// The groups of 16 pixels and the units that one warp multiplies.
struct WarpShare {
  int groups, units;
};

/// The share that takes the fewest clocks of shared memory and tensor cores, among those that fit the
/// registers.
__device__ constexpr WarpShare best_share(int groups, int units, int warps) {
  WarpShare best = {};
  int least = 1 << 30;
  for (int down = 1; down <= warps; ++down) {
    for (int across = 1; down * across <= warps; ++across) {
      const WarpShare share = {ceil_div(groups, down), ceil_div(units, across)};
      const int size = share.groups * share.units, busy = down * across;
      const int clocks = 4 * busy * (share.groups + share.units) + 13 * ceil_div(busy, 4) * size +
                         1000 * larger(size - 6, 0);
      if (clocks < least) least = clocks, best = share;
    }
  }
  return best;
}

/// The hidden values are [slice][half][pixel][8], `StepBytes` and `HalfBytes` apart. `Outputs` gives the
/// number in the image of each of the block's `Pixels`, or -1. If the weights are `Streamed`, they go
/// straight from global memory to the registers, a few slices ahead.
template <int Pixels, int Warps, int StepBytes, int HalfBytes, class Outputs, bool Streamed = false>
class Projection {
 public:
  __device__ Projection(i64 image, int first_filter, Outputs outputs, const char* weights)
      : image_start_(image * OUT_H * OUT_W * FILTERS),
        first_filter_(first_filter),
        outputs_(outputs),
        weights_(weights) {
    if constexpr (CLUSTER > 1) {
      if (threadIdx.x == 0) {
        delivered().init(1);
        delivered().arrive_expecting((pieces + CLUSTER - 1 - rank_) / CLUSTER * CLUSTER * 512);
        publish_barriers();
      }
    }
  }

  __device__ __forceinline__ void copy_weights(const DTYPE* bias) const {
    if constexpr (!Streamed) copy_run<projection_bytes, 32 * Warps>(shared_memory() + WEIGHTS_AT, weights_);
    for_each_in_block<2 * UNITS, 32 * Warps>([&](int i) {
      const int filter = first_filter_ + 8 * i;
      if (filter < FILTERS) copy_async<16>(shared_memory() + BIASES_AT + 16 * i, bias + filter);
    });
  }

  /// Starts again on other pixels, which only a lone block can do.
  __device__ __forceinline__ void move_to(Outputs outputs) {
    outputs_ = outputs;
    memset(sums_, 0, sizeof(sums_));
  }

  /// Starts to load the first streamed weights, and what `finish` will add.
  __device__ __forceinline__ void fetch(const DTYPE* x) {
#pragma unroll
    for (int step = 0; Streamed && step < ahead; ++step) stream(step);
#pragma unroll
    for (int i = 0; i < own_pieces; ++i) {
      const int offset = offset_of(own_piece(i));
      if constexpr (RESIDUAL)
        residuals_[i] = same_bits<Chunk>(load_or_zero<8>(x + image_start_ + offset, offset >= 0));
    }
  }

  /// `gates`, if there are any, scale each hidden channel.
  template <bool Gated>
  __device__ __forceinline__ void multiply(const char* hidden, const char* gates = nullptr) {
    if (warp_ >= busy_warps) return;
    const char* rows = hidden + lane_index() / 16 * HalfBytes + lane_index() % 16 * 16;
    const char* columns = shared_memory() + WEIGHTS_AT + 16 * lane_index();
    constexpr int unroll = Streamed ? STEPS : ceil_div(STEPS, ceil_div(STEPS, 4));
#pragma unroll unroll
    for (int step = 0; step < STEPS; ++step) {
      unsigned a[share.groups][4];
#pragma unroll
      for (int i = 0; i < share.groups; ++i) {
        load_matrices(a[i],
                      as_shared_base(rows + 256 * smaller(first_group() + i, groups - 1)) + step * StepBytes);
        if constexpr (Gated) scale(a[i], gates + 32 * step);
      }
#pragma unroll
      for (int j = 0; j < share.units; ++j) {
        const auto b = Streamed ? same_bits<uint4>(streamed_[step % ahead][j])
                                : as<uint4>(columns + 512 * (step * UNITS + unit_of(j)));
#pragma unroll
        for (int i = 0; i < share.groups; ++i) {
          multiply_add<DTYPE>(sums_[i][j][0], a[i], {b.x, b.y});
          multiply_add<DTYPE>(sums_[i][j][1], a[i], {b.z, b.w});
        }
      }
      if (Streamed && step + ahead < STEPS) stream(step + ahead);
    }
  }

  __device__ __forceinline__ void finish(DTYPE* y) const {
    if constexpr (CLUSTER > 1) exchange();
#pragma unroll
    for (int i = 0; i < own_pieces; ++i) {
      const Piece piece = own_piece(i);
      const int offset = offset_of(piece);
      if (offset < 0) continue;
      const float4 total = CLUSTER > 1 ? gathered(i) : summed(i);
      const auto biases =
          as<Packet<DTYPE, 4>>(shared_memory() + BIASES_AT + 32 * piece.unit + lane_index() % 4 * 8);
      const auto output = [&](float sum, int j) {
        return Epilogue<DTYPE, Activation::OUT_ACTIVATION, true>()(
            RESIDUAL ? sum + to_float(residuals_[i].at[j]) : sum, to_float(biases.at[j]));
      };
      const uint2 words = {rounded_pair(output(total.x, 0), output(total.y, 1)),
                           rounded_pair(output(total.z, 2), output(total.w, 3))};
      store_global_packet(y + image_start_ + offset, same_bits<Packet<DTYPE, 4>>(words));
    }
  }

 private:
  static constexpr int groups = ceil_div(Pixels, 16), eights = ceil_div(Pixels, 8), pieces = eights * UNITS;
  static constexpr WarpShare share = best_share(groups, UNITS, Warps);
  static constexpr int warps_across = ceil_div(UNITS, share.units);
  static constexpr int busy_warps = ceil_div(groups, share.groups) * warps_across;
  static constexpr int summed_pieces = 2 * share.groups * share.units;
  static constexpr int own_pieces = CLUSTER > 1 ? ceil_div(pieces, CLUSTER* Warps) : summed_pieces;

  static constexpr int ahead = Streamed ? smaller(STEPS, larger((Warps > 12 ? 6 : 12) / share.units, 2)) : 1;

  struct Piece {
    int eight, unit;

    __device__ bool exists() const { return eight < eights && unit < UNITS; }
  };

  __device__ int first_group() const {
    return warp_ / warps_across * share.groups;
  }
  __device__ int first_unit() const {
    return warp_ % warps_across * share.units;
  }

  __device__ int unit_of(int j) const {
    return smaller(first_unit() + j, UNITS - 1);
  }

  __device__ __forceinline__ void stream(int step) {
#pragma unroll
    for (int j = 0; j < share.units; ++j)
      streamed_[step % ahead][j] = load_or_zero<16>(
          as_base(weights_ + 512 * unit_of(j) + 16 * lane_index()) + 512 * UNITS * step, true);
  }

  __device__ Piece summed_piece(int i) const {
    return {2 * first_group() + i / share.units, first_unit() + i % share.units};
  }

  __device__ float4 summed(int i) const {
    const auto& [low, high] = sums_[i / share.units / 2][i % share.units];
    const int row = i / share.units % 2 * 2;
    return {low[row], low[row + 1], high[row], high[row + 1]};
  }

  /// The pieces that this warp stores.
  __device__ Piece own_piece(int i) const {
    if constexpr (CLUSTER == 1) return summed_piece(i);
    const unsigned number = (i * Warps + warp_) * CLUSTER + rank_;
    return {static_cast<int>(number / UNITS), static_cast<int>(number % UNITS)};
  }

  /// Of the lane's part of a piece in an image of y, or -1.
  __device__ int offset_of(Piece piece) const {
    const int pixel = 8 * piece.eight + lane_index() / 4,
              filter = first_filter_ + 16 * piece.unit + lane_index() % 4 * 4;
    const int output = outputs_(pixel);
    return pixel < Pixels && piece.unit < UNITS && filter < FILTERS && output >= 0 ? output * FILTERS + filter
                                                                                   : -1;
  }

  __device__ static void scale(unsigned (&a)[4], const char* gates) {
#pragma unroll
    for (int i = 0; i < 4; ++i)
      a[i] = same_bits<unsigned>(
          __hmul2(same_bits<Pair>(a[i]), as<Pair>(gates + i / 2 * 16 + lane_index() % 4 * 4)));
  }

  __device__ static Barrier delivered() {
    return {shared_address(shared_memory())};
  }

  /// The inbox lies over the operands, as [own piece][block][lane].
  __device__ static char* inbox(int own, int block) {
    return shared_memory() + WEIGHTS_AT + 512 * (own * CLUSTER + block) + 16 * lane_index();
  }

  __device__ __forceinline__ void exchange() const {
    __syncthreads();
    sync_cluster<CLUSTER>();
#pragma unroll
    for (int i = 0; i < summed_pieces; ++i) {
      const Piece piece = summed_piece(i);
      const unsigned number = piece.eight * UNITS + piece.unit;
      if (piece.exists())
        delivered().send(number % CLUSTER, shared_address(inbox(number / CLUSTER, rank_)), summed(i));
    }
    delivered().template wait</*FromCluster=*/true>(0);
  }

  __device__ float4 gathered(int i) const {
    float4 total = as<float4>(inbox(i * Warps + warp_, 0));
#pragma unroll
    for (int block = 1; block < CLUSTER; ++block) {
      const float4 part = as<float4>(inbox(i * Warps + warp_, block));
      total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
    }
    return total;
  }

  const unsigned warp_ = uniform_warp_index(), rank_ = blockIdx.x % CLUSTER;
  const i64 image_start_;
  const int first_filter_;
  Outputs outputs_;
  const char* const weights_;
  Packet<unsigned, 4> streamed_[ahead][share.units];
  Chunk residuals_[own_pieces];  ///< Only four values of each.
  float sums_[share.groups][share.units][2][4] = {};
};
