// A block's shared memory: the ring's stages, the epilogue's buffers, the inbox of a split sum, and barriers.
#pragma once

#include "common/device/cluster_sum.cuh"
#include "common/device/hopper/epilogue.cuh"
#include "common/device/ring.cuh"

namespace hopper {

template <class P>
struct Layout {
  using SliceA = Slice<typename P::Element, P::block_m, P::a_is_k_major, P::cluster_n>;
  using SliceB = Slice<typename P::Element, P::block_n, P::b_is_k_major, P::cluster_m>;
  static constexpr int stage_slices = P::block_k / SliceA::terms, slice_bytes = SliceA::bytes + SliceB::bytes;

  using Stages = Ring<P::stages, stage_slices * slice_bytes>;
  using Inbox = ClusterSum<P::splits, P::strips, P::block_n / 2>;

  static constexpr int buffers_start = Stages::bytes;
  static constexpr int inbox_start =
      buffers_start + smaller(P::block_m / P::tile_sharers / 16, 4) * P::consumers * Epilogue<P>::warp_bytes;
  static constexpr int barriers_start = inbox_start + Inbox::inbox_bytes;
  static_assert(barriers_start + Stages::barrier_bytes + 8 <= P::shared_bytes &&
                    Stages::bytes - slice_bytes + panel_bytes <= P::shared_bytes,
                "too little shared memory");
};

}  // namespace hopper
