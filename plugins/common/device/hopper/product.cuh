// Blocks of specialised warps. A producer keeps a ring of stages full by TMA, and `consumers` warpgroups
// multiply them with wgmma: together on each tile, or with `ping_pong` each on a tile of its own, so that
// one's epilogue hides behind the other's products. On a shared tile, each holding back its last `lag` stages
// for the one before it does much the same.
#pragma once

#include "common/device/hopper/consumer.cuh"
#include "common/device/hopper/producer.cuh"
#include "common/device/overlap.cuh"

namespace hopper {

/// With several consumers, a block starts with too few registers for wide sums.
template <int Consumers>
struct Registers {
  static constexpr int producer = Consumers == 2 ? 40 : 32, consumer = Consumers == 2 ? 232 : 160;
  static_assert(producer + Consumers * consumer <= 512 / (Consumers + 1) / 8 * 8 * (Consumers + 1),
                "a consumer would wait for ever for registers that the block does not have");
};

/// The whole body of a kernel for the Plan `P`. The maps must be its `__grid_constant__` parameters; that of
/// C is used only by Store::tma. The producer calls `after_loads` once it has started its last load.
template <class P, class MapOfA, class MapOfC, class Callback>
__device__ __forceinline__ void run_product(i64 m, const MapOfA& a, const TensorMap& b,
                                            const typename P::Element* plain_b, typename P::Finish finish,
                                            typename P::Stored* c, const MapOfC& map_of_c,
                                            Callback after_loads) {
  using Stages = typename Layout<P>::Stages;
  using Inbox = typename Layout<P>::Inbox;
  using Writer = Epilogue<P>;
  char* const memory = shared_memory();
  const Stages ring{shared_address(memory), shared_address(memory + Layout<P>::barriers_start)};
  const Schedule<P> schedule{static_cast<unsigned>(ceil_div(m, P::block_m * P::cluster_m))};
  const Inbox inbox{memory + Layout<P>::inbox_start,
                    {ring.barriers + Stages::barrier_bytes},
                    static_cast<int>(schedule.split),
                    blockIdx.x % P::team_size,
                    P::team_size};
  const Producer<P, MapOfA> producer{a, b, ring, schedule};
  // The shuffle shows the compiler that a role is the whole warp's.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);

  if (warp == 4 * P::consumers && is_elected()) {
    a.prefetch();
    b.prefetch();
    Writer::prefetch(map_of_c);
  }
  if (warp == 0 && is_elected()) {
    ring.init(4 * P::tile_sharers * Schedule<P>::partners);
    if (P::splits > 1) inbox.init();
    publish_barriers();
  }
  const Tile first = warp > 0 ? schedule.tile(0) : Tile{};  // For the producer, while it waits anyway.
  if (P::prefetch > 0 && !P::preloads_b && warp > 0 && warp < 4) {
    if constexpr (P::b_is_sliced) {
      prefetch_slices<P>(plain_b, first, threadIdx.x - 32, 96);
    } else {
      prefetch_b<P>(plain_b, first, threadIdx.x - 32, 96);
    }
  }
  __syncwarp();
  sync_cluster<P::cluster_size>();
  if constexpr (P::preloads_b) {
    if (warp == 4 * P::consumers + 1 && is_elected()) producer.preload(first);
    __syncwarp();
  }
  wait_for_previous_kernel();

  if (warp >= 4 * P::consumers) {
    if constexpr (P::trades_registers) shrink_registers<Registers<P::consumers>::producer>();
    constexpr Loads first_warp_loads = P::preloads_b ? Loads::a : Loads::both;
    if (warp == 4 * P::consumers && is_elected()) producer.template run<first_warp_loads>(first, after_loads);
    if constexpr (P::preloads_b) {
      if (warp == 4 * P::consumers + 1 && is_elected()) producer.template run<Loads::b>(first, after_loads);
    }
  } else {
    if constexpr (P::trades_registers) grow_registers<Registers<P::consumers>::consumer>();
    const int buffer = P::block_m < 64 ? warp / 4 * P::strips + warp % 4 : warp;
    Writer writer(static_cast<int>(m), finish, c,
                  memory + Layout<P>::buffers_start + buffer * Writer::warp_bytes);
    consume(writer, map_of_c, ring, inbox, schedule, warp);
  }
}

}  // namespace hopper
