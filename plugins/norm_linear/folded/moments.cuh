// What is left of a norm that is folded into the weights is one factor for each row. These are two ways to
// find it from the stages of the product, as a `RowScales` of hopper/plan.cuh.
#pragma once

#include "common/device/mma.cuh"
#include "norm_linear/hopper/projection.cuh"

/// Of a row, or of a part of it.
struct Moments {
  float sum = 0, squares = 0;

  template <int Count>
  __device__ __forceinline__ void add(Packet<Element, Count> elements) {
#pragma unroll
    for (const float value : widened(elements).at) {
      sum += value;
      squares = fmaf(value, value, squares);
    }
  }

  template <int Lanes, int Apart = 1>
  __device__ __forceinline__ Moments of_lanes() const {
    return {IS_RMS ? 0 : sum_of_lanes<Lanes, Apart>(sum), sum_of_lanes<Lanes, Apart>(squares)};
  }

  __device__ float mean() const {
    return IS_RMS ? 0 : sum * (1.0f / CHANNELS);
  }
  /// A row whose variance is lost in the rounding of these sums counts as constant, and so becomes zeros.
  /// Otherwise its factor would magnify what rounding has left of the weights' mean.
  __device__ float factor() const {
    const float mean_squared = mean() * mean(), variance = squares * (1.0f / CHANNELS) - mean_squared;
    return variance < 0x1p-16f * mean_squared ? 0 : rsqrtf(variance + static_cast<float>(EPSILON));
  }
};

/// `factors` are those of the lane's upper and lower row.
template <int Count>
__device__ __forceinline__ void scale_rows(float (&sums)[Count], const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) sums[i] *= factors[i / 2 % 2];
}

/// Each warp of a consumer reads its own rows while their products run. Only a large tile's products hide
/// that.
template <class P>
class FoundByConsumers {
 public:
  __device__ __forceinline__ void begin(int first_row) {
    is_known_ = P::band > 16 && first_row == first_row_;
    first_row_ = first_row;
#pragma unroll
    for (auto& slab : moments_) slab[0] = slab[1] = {};
  }

  __device__ __forceinline__ void read(SharedAddress stage, int group) {
    if (is_known_) return;
    const int lane = threadIdx.x % 32;
    const int row = group % P::tile_sharers * P::slabs * 64 + threadIdx.x / 32 % 4 * 16 + lane % 16;
#pragma unroll
    for (int i = 0; i < 4 * P::stage_slices * P::slabs; ++i) {
      const int slab = i % P::slabs, quarter = i / P::slabs % 4, slice = i / P::slabs / 4;
      unsigned words[4];
      load_fragment(words, stage + slice * P::slice_bytes + slab * panel_bytes +
                               swizzled<line_bytes>(row * line_bytes + 32 * quarter + lane / 16 * 16));
#pragma unroll
      for (int j = 0; j < 4; ++j) moments_[slab][j % 2].add(same_bits<Packet<Element, 2>>(words[j]));
    }
    publish_shared_writes();  // TMA must not overtake these reads either.
  }

  __device__ __forceinline__ void apply(typename P::SlabSums (&sums)[P::slabs]) {
#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (!is_known_) factors_[slab][half] = moments_[slab][half].template of_lanes<4>().factor();
      }
      scale_rows(sums[slab], factors_[slab]);
    }
  }

 private:
  Moments moments_[P::slabs][2];
  float factors_[P::slabs][2];
  int first_row_ = -1;
  bool is_known_;  ///< The consumer's tile before had the same rows, as a tall band can arrange.
};

/// The plan's `watching_warps` read a tile of 64 rows beside its one consumer, and hand it the factors.
template <class P>
class FoundByWatchers {
 public:
  /// All that such a `warp` does. Neighbouring lanes read different rows, and so different banks.
  __device__ __forceinline__ static void watch(int warp, typename P::Stages ring,
                                               hopper::Schedule<P> schedule) {
    constexpr int rows = 64 / P::watching_warps, lanes = 32 / rows, packets = 8 / lanes;
    const int lane = threadIdx.x % 32, row = warp * rows + lane % rows;
    typename P::Stages::Position position;
    for (unsigned turn = 0; schedule.has(turn); ++turn) {
      Moments even, odd;
#pragma unroll 1
      for (int step = 0; step < P::steps; ++step, position.advance()) {
        ring.wait_until_full(position);
        const char* const stage = shared_memory() + position.stage * P::Stages::stage_bytes;
#pragma unroll
        for (int i = 0; i < P::stage_slices * packets; ++i) {
          const int place =
              swizzled<line_bytes>(row * line_bytes + 16 * (lane / rows * packets + i % packets));
          const char* const packet = stage + i / packets * P::slice_bytes + place;
          (i % 2 == 0 ? even : odd).add(load_packet<8>(reinterpret_cast<const Element*>(packet)));
        }
        publish_shared_writes();  // TMA must not overtake these reads either.
        __syncwarp();
        ring.template release<hopper::Schedule<P>::partners>(position, schedule.partner(lane));
      }
      __syncwarp();
      const float factor =
          Moments{even.sum + odd.sum, even.squares + odd.squares}.of_lanes<lanes, rows>().factor();
      if (lane < rows) factors_of(turn)[row] = factor;
      meet();
    }
  }

  __device__ void begin(int /*first_row*/) const {}
  __device__ void read(SharedAddress /*stage*/, int /*group*/) const {}

  __device__ __forceinline__ void apply(typename P::SlabSums (&sums)[1]) {
    meet();
    const float* const own = factors_of(turn_++) + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    scale_rows(sums[0], {own[0], own[8]});
  }

 private:
  static_assert(P::consumers == 1 && P::block_m <= 64, "the watchers cover one slab");

  /// Two turns alternate, so the watchers may go on while the consumer still reads.
  __device__ static float* factors_of(unsigned turn) {
    return reinterpret_cast<float*>(shared_memory() + P::shared_bytes) + turn % 2 * 64;
  }
  __device__ static void meet() {
    __syncwarp();
    wait_at_named_barrier<warpgroup_threads + 32 * P::watching_warps>(1);
  }

  unsigned turn_ = 0;
};
