// A matrix product on the skeleton. On a shared tile, each consumer may hold back its last `lag` stages for
// the one before it, which hides its epilogue much as `ping_pong` does.
#pragma once

#include "common/device/hopper/consumer.cuh"
#include "common/device/hopper/producer.cuh"
#include "common/device/hopper/writer.cuh"

namespace hopper {

/// Computes a strip's lost sums again, over the tile's part of k.
template <class P, class Factors>
__device__ __forceinline__ void replace_lost_sums(typename P::SlabSums& sums, i64 m, Tile tile, int strip,
                                                  Factors factors) {
  static_assert(P::parts == 1 || !P::b_is_sliced, "a part of k is one run of terms");
  constexpr int part_terms = P::splits * P::steps * P::block_k;
  const int first = tile.output / P::batch_count * part_terms;
  replace_lost_sums(sums, [&](int down, int across) {
    const int row = tile.row + 16 * strip + down, column = tile.column + across;
    if (row >= m || column >= P::n) return 0.0f;
    return tf32_pair::plain_sum(first, smaller(first + part_terms, P::k),
                                [&](int k) { return factors(tile.matrix, row, column, k); });
  });
}

/// The whole body of a kernel for the Plan `P`. The maps must be its `__grid_constant__` parameters; that of
/// C is used only by Store::tma, and that of the epilogue's operand only with `staged_tiles`. The producer
/// calls `after_loads` once it has started its last load. For f32, `factors(matrix, row, column, k)` gives
/// the factors of a term as they were before they were split.
template <class P, class OwnWriter = Writer<PiecePlan<P>>, class MapOfC, class Callback,
          class MapOfOperand = int, class Factors = int, class Aside = int>
__device__ __forceinline__ void run_product(i64 m, const TensorMap& a, const TensorMap& b,
                                            const typename P::Element* plain_b, typename P::Finish finish,
                                            typename P::Stored* c, const MapOfC& map_of_c,
                                            Callback after_loads, const MapOfOperand& map_of_operand = {},
                                            Factors factors = {}, unsigned matrices = P::batch_count,
                                            Aside aside = {}) {
  const auto ring = Skeleton<P>::template first_ring<typename P::Stages>();
  const Schedule<P> schedule{static_cast<unsigned>(ceil_div(m, P::block_m * P::cluster_m)), matrices};
  const Skeleton<P, 1, P::pieces> block(schedule.split, blockIdx.x % P::team_size, P::team_size);
  const Producer<P> producer{a, b, ring, schedule};
  const int warp = block.warp;

  const auto prefetch_maps = [&] {
    a.prefetch();
    b.prefetch();
    if constexpr (P::store == Store::tma) map_of_c.prefetch();
    if constexpr (P::staged_tiles > 0) map_of_operand.prefetch();
  };
  block.set_up(prefetch_maps,
               [&](int readers) { ring.init((readers + P::watching_warps) * Schedule<P>::partners); });
  const Tile first = warp > 0 ? schedule.tile(0) : Tile{};  // For the producer, while it waits anyway.
  if (P::prefetch > 0 && !P::preloads_b && warp > 0 && warp < 4)
    prefetch_b<P>(plain_b, first, threadIdx.x - 32, 96);
  __syncwarp();
  sync_cluster<P::cluster_size>();
  if constexpr (P::preloads_b) {
    if (block.is_producer(1)) producer.preload(first);
    __syncwarp();
  }
  if constexpr (P::prefetches_a) {
    if (block.is_producer()) producer.prefetch_a(first);
    __syncwarp();
  }
  wait_for_previous_kernel();

  const auto load = [&, first] {
    if (block.is_producer())
      producer.template run<P::preloads_b ? Loads::a : Loads::both>(first, after_loads);
    if (P::preloads_b && block.is_producer(1)) producer.template run<Loads::b>(first, after_loads);
    if constexpr (P::spare_warps > 0) {
      if (warp >= 4 * P::consumers + 2) aside(warp - 4 * P::consumers - 2, ring, schedule);
    }
  };
  block.play(load, [&] {
    constexpr int writing_warps = smaller(P::strips, 4);  // In each warpgroup.
    const int buffer = P::strips < 4 ? warp / 4 * P::strips + warp % 4 : warp;
    using Staged = StagedOperand<P, StripSlot<PiecePlan<P>>, writing_warps * P::consumers>;
    OwnWriter writer(
        static_cast<int>(m), finish, c,
        block.template buffer<writing_warps * P::consumers, OwnWriter::warp_bytes, Staged::bytes>(buffer));

    const auto piece_of = [&](unsigned turn) {
      Tile tile = schedule.tile(turn);
      if (P::pieces > 1) tile.column += schedule.split * PiecePlan<P>::block_n;
      return tile;
    };
    const Staged staged(buffer);
    const auto request = [&](unsigned turn, int slab) {
      if constexpr (P::staged_tiles > 0) {
        const int strip = block.strip_of(slab);
        if (!schedule.has(turn) || (P::pieces == 1 && !block.inbox.owns(strip))) return;
        const Tile tile = piece_of(turn);
        staged.template load<P::axes_of_c>(turn, slab, map_of_operand,
                                           {tile.column, tile.row + 16 * strip, tile.output}, 16);
      }
    };
    if constexpr (P::staged_tiles > 0) {
      if (warp % 4 < writing_warps && is_elected()) staged.start(block.first_turn(), request);
      __syncwarp();
    }

    typename Consumer<P>::RowScales scales;
    const Consumer<P> consumer{
        ring,
        scales,
        warp / 4,
        typename P::SliceA{ring.stages + block.first_slab() * P::SliceA::slab_bytes}.descriptor(),
        typename P::SliceB{ring.stages + P::SliceA::bytes}.descriptor(),
        schedule.partner(threadIdx.x % 32)};
    block.take_tiles(schedule, consumer, [&](unsigned turn) {
      const Tile tile = piece_of(turn);
      writer.expect(tile);
      scales.begin(tile.row);
      return [&, tile, turn](auto& sums, int slab, int strip) {
        if constexpr (P::has_pairs) replace_lost_sums<P>(sums, m, tile, strip, factors);
        if constexpr (P::staged_tiles > 0) {
          writer.store(sums, map_of_c, tile, strip, staged.wait(turn, slab));
          __syncwarp();
          if (P::persistent && is_elected()) request(turn + Staged::lead, slab);
          __syncwarp();
        } else {
          writer.store(sums, map_of_c, tile, strip, {});
        }
      };
    });
  });
}

}  // namespace hopper
