// What the Hopper kernels that work tile by tile have in common. A producer keeps rings of stages full by
// TMA, and `consumers` warpgroups multiply them with wgmma: together on each tile, or with `ping_pong` each
// on a tile of its own, so that one's epilogue hides behind the other's products. The blocks of a cluster may
// each take one of `splits` parts of a sum.
//
// A family calls `set_up`, lets its blocks meet, and calls `play` with its load stage and with `take_tiles`.
#pragma once

#include "common/device/cluster_sum.cuh"
#include "common/device/hopper/roles.cuh"
#include "common/device/overlap.cuh"
#include "common/device/ring.cuh"

namespace hopper {

/// What the skeleton reads from a description. The places in shared memory come from `add_layout` in
/// spaces/hopper/space.hpp, and kernels only check that their parts fit.
#define SKELETON_MEMBERS(suffix)                                                                             \
  static constexpr int consumers = CONSUMERS##suffix, splits = SPLITS##suffix, stages = RING_STAGES##suffix; \
  static constexpr int buffers_start = BUFFERS_START##suffix, inbox_start = INBOX_START##suffix;             \
  static constexpr int barriers_start = BARRIERS_START##suffix, shared_bytes = SHARED_BYTES##suffix;         \
  static constexpr bool ping_pong = PING_PONG##suffix, trades_registers = TRADES_REGISTERS##suffix;          \
  static constexpr int tile_sharers = ping_pong ? 1 : consumers

template <int Consumers, int Loaders = 1>
constexpr int traded_registers = Consumers < 3 ? (Loaders == 1 ? 232 : 216) : 160;

/// The plan `P` also has a tile's `strips` of 16 rows, a consumer's `slabs` of 64, their `SlabSums`, and a
/// `lag`. `Loaders` warpgroups follow the consumers. The blocks of a split own a tile's strips in turn, or
/// with `Pieces` each owns one piece of every strip's columns.
template <class P, int Loaders = 1, int Pieces = 1>
    struct Skeleton : Roles < P::consumers,
    P::trades_registers ? traded_registers<P::consumers, Loaders> : 0, P::consumers<3 ? 40 : 32, Loaders> {
  static constexpr int piece_sums = sizeof(typename P::SlabSums) / sizeof(float) / Pieces;
  using Inbox = ClusterSum<P::splits, P::strips * Pieces, piece_sums>;
  static_assert(Pieces == 1 || Pieces == P::splits, "each block of a split gets one piece");
  static_assert(!P::ping_pong || (P::consumers == 2 && P::splits == 1), "two consumers take turns");
  static_assert(P::inbox_start + Inbox::inbox_bytes <= P::barriers_start &&
                    P::barriers_start + 16 * P::stages + 8 <= P::shared_bytes,
                "too little shared memory");

  Inbox inbox;

  /// The cluster's blocks `first_block`, `first_block + block_stride` and so on have the parts of one sum.
  __device__ Skeleton(int split, unsigned first_block, unsigned block_stride)
      : inbox{shared_memory() + P::inbox_start,
              {shared_address(shared_memory() + P::barriers_start) + 16 * P::stages},
              split,
              first_block,
              block_stride} {}

  template <class Stages>
  __device__ static Stages first_ring() {
    static_assert(Stages::bytes <= P::buffers_start, "too little shared memory");
    return {shared_address(shared_memory()), shared_address(shared_memory() + P::barriers_start)};
  }

  /// One of `Count` buffers for outputs, after `Taken` bytes that have another use.
  template <int Count, int Bytes, int Taken = 0>
  __device__ static char* buffer(int which) {
    static_assert(P::buffers_start + Taken + Count * Bytes <= P::inbox_start, "too little shared memory");
    return shared_memory() + P::buffers_start + Taken + which * Bytes;
  }

  /// `init_rings` gets the number of this block's warps that read each stage.
  template <class PrefetchMaps, class InitRings>
  __device__ __forceinline__ void set_up(PrefetchMaps prefetch_maps, InitRings init_rings) const {
    if (this->is_producer()) prefetch_maps();
    if (this->sets_up_barriers()) {
      init_rings(4 * P::tile_sharers);
      if (P::splits > 1) inbox.init();
      publish_barriers();
    }
  }

  __device__ int first_slab() const { return this->warp / 4 % P::tile_sharers * P::slabs; }
  __device__ int strip_of(int slab) const { return 4 * (first_slab() + slab) + this->warp % 4; }
  __device__ unsigned first_turn() const { return P::ping_pong ? this->warp / 4 : 0; }

  /// A consumer's loop. The compute stage has `skip_tile()`, which passes over the other consumer's stages,
  /// and `multiply(sums, on_last_start)`. `finish(turn)` is called before a tile's products, and returns what
  /// then stores this warp's `(sums, slab, strip)`.
  template <class Schedule, class Compute, class Finish>
  __device__ __forceinline__ void take_tiles(Schedule schedule, Compute compute, Finish finish) const {
    const int warp = this->warp, group = warp / 4;
    for (unsigned turn = first_turn(); schedule.has(turn); turn += P::ping_pong ? 2 : 1) {
      const auto store = finish(turn);
      if (P::ping_pong && turn > 0) {
        compute.skip_tile();
        // Out of turn, a consumer could take an older lap of a ring for its own.
        wait_at_named_barrier<2 * warpgroup_threads>(1 + group);
      }
      typename P::SlabSums sums[P::slabs];
      compute.multiply(sums, [&] {
        if (P::ping_pong && schedule.has(turn + 1)) pass_named_barrier<2 * warpgroup_threads>(2 - group);
        if (P::lag > 0 && group + 1 < P::consumers) pass_named_barrier<2 * warpgroup_threads>(group + 1);
      });
      if (P::strips < 4 && warp % 4 >= P::strips) continue;
      if constexpr (Pieces == 1) {
        store_strips(sums, store);
      } else {
        store_pieces(sums, store);
      }
    }
  }

 private:
  template <class Store>
  __device__ __forceinline__ void store_strips(typename P::SlabSums (&sums)[P::slabs],
                                               const Store& store) const {
#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
      if (P::splits > 1 && !inbox.owns(strip_of(slab))) inbox.send(strip_of(slab), sums[slab]);
    }
#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
      if (P::splits > 1 && !inbox.owns(strip_of(slab))) continue;
      if (P::splits > 1) inbox.gather(strip_of(slab), sums[slab]);
      store(sums[slab], slab, strip_of(slab));
    }
  }

  /// Every warp has a share of the adding and of the epilogue, where whole strips would leave most of them
  /// idle.
  template <class Store>
  __device__ __forceinline__ void store_pieces(typename P::SlabSums (&sums)[P::slabs],
                                               const Store& store) const {
    float own[P::slabs][piece_sums] = {};
#pragma unroll
    for (int i = 0; i < P::slabs * Pieces; ++i) {
      const int slab = i / Pieces, piece = i % Pieces;
      float values[piece_sums];
#pragma unroll
      for (int j = 0; j < piece_sums; ++j) {
        values[j] = sums[slab][piece * piece_sums + j];
        if (piece == inbox.split) own[slab][j] = values[j];
      }
      if (piece != inbox.split) inbox.send(strip_of(slab) * Pieces + piece, values);
    }
#pragma unroll
    for (int slab = 0; slab < P::slabs; ++slab) {
      inbox.gather(strip_of(slab) * Pieces + inbox.split, own[slab]);
      store(own[slab], slab, strip_of(slab));
    }
  }
};

}  // namespace hopper
