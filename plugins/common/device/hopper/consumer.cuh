// The compute stage of a product: a warpgroup multiplies the ring's stages.
#pragma once

#include "common/device/hopper/pair_step.cuh"
#include "common/device/hopper/schedule.cuh"

namespace hopper {

template <class P>
struct Consumer {
  using SliceA = typename P::SliceA;
  using SliceB = typename P::SliceB;
  using Stages = typename P::Stages;
  using Position = typename Stages::Position;
  using SlabSums = typename P::SlabSums;
  using RowScales = typename P::template RowScales<P>;
  static constexpr int stage_slices = P::stage_slices, slice_bytes = P::slice_bytes;

  Stages ring;
  RowScales& scales;
  int group;
  Descriptor a, b;   ///< In the first stage.
  unsigned partner;  ///< The block at which this lane frees stages.
  Position position;

  __device__ void release(Position done) const {
    ring.template release<Schedule<P>::partners>(done, partner);
  }
  __device__ void skip_tile() { position.skip(P::steps); }
  __device__ void keep_lag(int step) const {
    if (P::lag > 0 && step == P::steps - P::lag && group > 0)
      wait_at_named_barrier<2 * warpgroup_threads>(group);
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
  __device__ __forceinline__ void multiply(SlabSums (&sums)[P::slabs], Callback on_last_start) requires(
      !is_same<typename P::Element, e4m3> && !P::has_pairs) {
    Position running;
#pragma unroll 1
    for (int step = 0; step < P::steps; ++step, running = position, position.advance()) {
      keep_lag(step);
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
      scales.read(ring.at(position), group);
    }
    on_last_start();
    finish_wgmma_groups(sums);
    release(running);
    scales.apply(sums);
  }

  /// Tensor cores keep only 14 bits of a sum of e4m3 products. So each slice starts afresh and is added in
  /// f32, while another consumer has the tensor cores.
  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[P::slabs], Callback on_last_start) requires(
      is_same<typename P::Element, e4m3>) {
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

  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[P::slabs],
                                           Callback on_last_start) requires(P::has_pairs) {
    constexpr int count = stage_slices * P::slabs;
    const int first_slab = group % P::tile_sharers * P::slabs;
    memset(sums, 0, sizeof sums);
#pragma unroll 1
    for (int step = 0; step < P::steps; ++step, position.advance()) {
      keep_lag(step);
      ring.wait_until_full(position);
#pragma unroll
      for (int i = 0; i < count; ++i) {
        const SharedAddress slice = ring.at(position) + i / P::slabs * slice_bytes;
        const Descriptor high = k_major_descriptor(slice + SliceA::bytes);
        add_pair_products<line_bytes, P::pass_n, P::steps == 1>(
            sums[i % P::slabs], slice + (first_slab + i % P::slabs) * SliceA::slab_bytes, high,
            high + SliceB::bytes, [&] {
              if (i + 1 == count) release(position);
            });
      }
    }
    on_last_start();
  }
};

}  // namespace hopper
