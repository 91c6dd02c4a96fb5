// The warpgroups that multiply the ring's stages and store the tiles.
#pragma once

#include "common/device/hopper/layout.cuh"

namespace hopper {

template <class P>
struct Consumer {
  using SliceA = typename Layout<P>::SliceA;
  using SliceB = typename Layout<P>::SliceB;
  using Stages = typename Layout<P>::Stages;
  using Position = typename Stages::Position;
  using SlabSums = typename P::SlabSums;
  static constexpr int stage_slices = Layout<P>::stage_slices, slice_bytes = Layout<P>::slice_bytes;

  Stages ring;
  int group;
  Descriptor a, b;   ///< In the first stage.
  unsigned partner;  ///< The block at which this lane frees stages.
  Position position;

  /// Each warp frees a stage in every block that loads into it.
  __device__ void release(Position done) const {
    if (threadIdx.x % 32 >= Schedule<P>::partners) return;
    if constexpr (P::team_size == 1) {
      ring.empty(done).arrive();
    } else {
      ring.empty(done).arrive_in(partner);
    }
  }

  __device__ __forceinline__ void start_quarter(SlabSums& sums, int slab, int slice, int quarter,
                                                bool adds) const {
    const unsigned stage = position.stage * (Stages::stage_bytes / 16);
    const Descriptor left =
        Descriptor{a.low_word + stage} +
        (slice * slice_bytes + quarter * SliceA::quarter_bytes + slab * SliceA::slab_bytes);
    const Descriptor right =
        Descriptor{b.low_word + stage} + (slice * slice_bytes + quarter * SliceB::quarter_bytes);
    start_wgmma<typename P::Element, SliceA::k_major, SliceB::k_major>(sums, left.bits(), right.bits(), adds);
  }

  /// One stage's products are always running. `on_last_start` is called once all have started.
  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[P::slabs], Callback on_last_start) {
    Position running;
#pragma unroll 1
    for (int step = 0; step < P::steps; ++step, running = position, position.advance()) {
      if (P::lag > 0 && step == P::steps - P::lag && group > 0)
        wait_at_named_barrier<2 * warpgroup_threads>(group);
      ring.wait_until_full(position);
      begin_wgmma_group();
#pragma unroll
      for (int i = 0; i < 4 * stage_slices; ++i) {
#pragma unroll
        for (int slab = 0; slab < P::slabs; ++slab)
          start_quarter(sums[slab], slab, i / 4, i % 4, step > 0 || i > 0);
      }
      end_wgmma_group();
      wait_for_wgmma_groups<1>();
      if (step > 0) release(running);
    }
    on_last_start();
    wait_for_wgmma_groups<0>();
#pragma unroll
    for (SlabSums& slab : sums) pin(slab);
    release(running);
  }

  /// Tensor cores keep only 14 bits of a sum of e4m3 products. So each slice starts afresh and is added in
  /// f32, while another consumer has the tensor cores.
  template <class Callback>
  __device__ __forceinline__ void multiply_by_slices(SlabSums (&sums)[P::slabs], Callback on_last_start) {
#pragma unroll
    for (int i = 0; i < P::slabs * P::block_n / 2; ++i) sums[i / (P::block_n / 2)][i % (P::block_n / 2)] = 0;
#pragma unroll 1
    for (int step = 0; step < P::steps; ++step, position.advance()) {
      ring.wait_until_full(position);
#pragma unroll
      for (int pass = 0; pass < stage_slices * P::slabs; ++pass) {
        SlabSums fresh;
        // wgmma ignores these zeros, but they give the pass its own registers. With shared ones and no loop,
        // ptxas 13.0 takes one slab's `0 + fresh` for the other's.
        if constexpr (P::steps == 1) memset(fresh, 0, sizeof fresh);
        begin_wgmma_group();
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter)
          start_quarter(fresh, pass % P::slabs, pass / P::slabs, quarter, quarter > 0);
        end_wgmma_group();
        wait_for_wgmma_groups<0>();
        pin(fresh);
        if (pass + 1 == stage_slices * P::slabs) release(position);
#pragma unroll
        for (int i = 0; i < P::block_n / 2; ++i) sums[pass % P::slabs][i] += fresh[i];
        pin(sums[pass % P::slabs]);
      }
    }
    on_last_start();
  }
};

template <class P, class MapOfC>
__device__ __forceinline__ void consume(Epilogue<P>& writer, const MapOfC& c, typename Layout<P>::Stages ring,
                                        typename Layout<P>::Inbox inbox, Schedule<P> schedule, int warp) {
  using SliceA = typename Layout<P>::SliceA;
  using SliceB = typename Layout<P>::SliceB;
  const int group = warp / 4, first_slab = group % P::tile_sharers * P::slabs;
  const auto strip_of = [&](int slab) { return 4 * (first_slab + slab) + warp % 4; };
  Consumer<P> consumer{ring, group, SliceA{ring.stages + first_slab * SliceA::slab_bytes}.descriptor(),
                       SliceB{ring.stages + SliceA::bytes}.descriptor(), schedule.partner(threadIdx.x % 32)};

  for (unsigned turn = P::ping_pong ? group : 0; schedule.has(turn); turn += P::ping_pong ? 2 : 1) {
    const Tile tile = schedule.tile(turn);
    writer.expect(tile);
    if (P::ping_pong && turn > 0) {
      consumer.position.skip(P::steps);
      // Out of turn, a consumer could take an older lap of the ring for its own.
      wait_at_named_barrier<2 * warpgroup_threads>(1 + group);
    }
    const auto hand_over = [&] {
      if (P::ping_pong && schedule.has(turn + 1)) pass_named_barrier<2 * warpgroup_threads>(2 - group);
      if (P::lag > 0 && group + 1 < P::consumers) pass_named_barrier<2 * warpgroup_threads>(group + 1);
    };
    typename P::SlabSums sums[P::slabs];
    if constexpr (is_same<typename P::Element, e4m3>) {
      consumer.multiply_by_slices(sums, hand_over);
    } else {
      consumer.multiply(sums, hand_over);
    }
    if (P::block_m < 64 && warp % 4 >= P::strips) continue;

#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
      if (P::splits > 1 && !inbox.owns(strip_of(slab))) inbox.send(strip_of(slab), sums[slab]);
    }
#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
      if (P::splits > 1 && !inbox.owns(strip_of(slab))) continue;
      if (P::splits > 1) inbox.gather(strip_of(slab), sums[slab]);
      writer.store(sums[slab], c, tile, strip_of(slab));
    }
  }
}

}  // namespace hopper
