// Blocks of specialised warps. A producer keeps a ring of stages full by TMA, and CONSUMERS warpgroups
// multiply them with wgmma: together on each tile, or with PING_PONG each on a tile of its own, so that one's
// epilogue hides behind the other's products. On a shared tile, each holding back its last LAG stages for the
// one before it does much the same.
#pragma once

#include "common/device/cluster_sum.cuh"
#include "common/device/overlap.cuh"
#include "common/device/ring.cuh"
#include "gemm/hopper/epilogue.cuh"

static_assert(!PING_PONG || CONSUMERS == 2, "two consumers take turns");
static_assert(SPLITS == 1 || !PERSISTENT, "the inbox serves one tile");

// ---- A consumer's share of a tile

// wgmma always takes a slab of 64 rows. Below a shorter tile it reads whatever follows, and those sums are
// dropped.
constexpr int tile_sharers = PING_PONG ? 1 : CONSUMERS;
constexpr int slabs = ceil_div(BLOCK_M / tile_sharers, 64), strips = BLOCK_M / 16;
using SlabSums = float[BLOCK_N / 2];

// With several consumers, a block starts with too few registers for wide sums.
constexpr int producer_registers = CONSUMERS == 2 ? 40 : 32, consumer_registers = CONSUMERS == 2 ? 232 : 160;
static_assert(producer_registers + CONSUMERS * consumer_registers <=
                  512 / (CONSUMERS + 1) / 8 * 8 * (CONSUMERS + 1),
              "a consumer would wait for ever for registers that the block does not have");

// ---- Shared memory

using SliceA = Slice<DTYPE, BLOCK_M, A_IS_K_MAJOR, CLUSTER_N>;
using SliceB = Slice<DTYPE, BLOCK_N, B_IS_K_MAJOR, CLUSTER_M>;
constexpr int stage_slices = BLOCK_K / SliceA::terms, slice_bytes = SliceA::bytes + SliceB::bytes;

using Stages = Ring<RING_STAGES, stage_slices * slice_bytes>;
using Inbox = ClusterSum<SPLITS, strips, BLOCK_N / 2>;
using Writer = Epilogue<Store::STORE>;

constexpr int buffers_start = Stages::bytes;
constexpr int inbox_start =
    buffers_start + smaller(BLOCK_M / tile_sharers / 16, 4) * CONSUMERS * Writer::warp_bytes;
constexpr int barriers_start = inbox_start + Inbox::inbox_bytes;
static_assert(barriers_start + Stages::barrier_bytes + 8 <= SHARED_BYTES &&
                  Stages::bytes - slice_bytes + panel_bytes <= SHARED_BYTES,
              "too little shared memory");

// ---- The producer

__device__ __forceinline__ void produce(const TensorMap& a, const TensorMap& b, Stages ring,
                                        Schedule schedule, Tile tile) {
  Stages::Position position;
  for (unsigned turn = 0; schedule.has(turn); tile = schedule.tile(++turn)) {
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step, position.advance()) {
      ring.claim(position);
#pragma unroll
      for (int slice = 0; slice < stage_slices; ++slice) {
        const int term = tile.term + step * BLOCK_K + slice * SliceA::terms;
        const SharedAddress to = ring.at(position) + slice * slice_bytes;
        SliceA{to}.load<false>(a, tile.matrix, tile.row, term, ring.full(position), schedule.sharing_a());
        SliceB{to + SliceA::bytes}.load<EVICT_B>(b, tile.matrix, tile.column, term, ring.full(position),
                                                 schedule.sharing_b());
      }
    }
  }
  if (team_size > 1) ring.drain(position);
}

/// TMA must first fetch its tensor map. Until then these requests for the tile's first PREFETCH slices of B
/// keep memory busy.
__device__ __forceinline__ void prefetch_b(const DTYPE* b, Tile tile, int thread, int threads) {
  constexpr int slices = larger(PREFETCH, 1), rows = B_IS_K_MAJOR ? BLOCK_N : slices * SliceB::terms,
                lines = B_IS_K_MAJOR ? slices : ceil_div(BLOCK_N, 64);
  constexpr int height = B_IS_K_MAJOR ? N : K, width = B_IS_K_MAJOR ? K : N;
  for (int i = thread; i < rows * lines; i += threads) {
    const int row = (B_IS_K_MAJOR ? tile.column : tile.term) + i / lines;
    const int at = (B_IS_K_MAJOR ? tile.term : tile.column) + i % lines * SliceB::terms;
    if (row < height && at < width) prefetch_to_l2(b + (i64{tile.matrix} * height + row) * width + at);
  }
}

// ---- The consumers

struct Consumer {
  Stages ring;
  int group;
  Descriptor a, b;   ///< In the first stage.
  unsigned partner;  ///< The block at which this lane frees stages.
  Stages::Position position;

  /// Each warp frees a stage in every block that loads into it.
  __device__ void release(Stages::Position done) const {
    if (threadIdx.x % 32 >= Schedule::partners) return;
    if constexpr (team_size == 1) {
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
    start_wgmma<DTYPE, SliceA::k_major, SliceB::k_major>(sums, left.bits(), right.bits(), adds);
  }

  /// One stage's products are always running. `on_last_start` is called once all have started.
  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[slabs], Callback on_last_start) {
    Stages::Position running;
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step, running = position, position.advance()) {
      if (LAG > 0 && step == STEPS - LAG && group > 0) wait_at_named_barrier<2 * warpgroup_threads>(group);
      ring.wait_until_full(position);
      begin_wgmma_group();
#pragma unroll
      for (int i = 0; i < 4 * stage_slices; ++i) {
#pragma unroll
        for (int slab = 0; slab < slabs; ++slab)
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
  __device__ __forceinline__ void multiply_by_slices(SlabSums (&sums)[slabs], Callback on_last_start) {
#pragma unroll
    for (int i = 0; i < slabs * BLOCK_N / 2; ++i) sums[i / (BLOCK_N / 2)][i % (BLOCK_N / 2)] = 0;
#pragma unroll 1
    for (int step = 0; step < STEPS; ++step, position.advance()) {
      ring.wait_until_full(position);
#pragma unroll
      for (int pass = 0; pass < stage_slices * slabs; ++pass) {
        SlabSums fresh;
        // wgmma ignores these zeros, but they give the pass its own registers. With shared ones and no loop,
        // ptxas 13.0 takes one slab's `0 + fresh` for the other's.
        if constexpr (STEPS == 1) memset(fresh, 0, sizeof fresh);
        begin_wgmma_group();
#pragma unroll
        for (int quarter = 0; quarter < 4; ++quarter)
          start_quarter(fresh, pass % slabs, pass / slabs, quarter, quarter > 0);
        end_wgmma_group();
        wait_for_wgmma_groups<0>();
        pin(fresh);
        if (pass + 1 == stage_slices * slabs) release(position);
#pragma unroll
        for (int i = 0; i < BLOCK_N / 2; ++i) sums[pass % slabs][i] += fresh[i];
        pin(sums[pass % slabs]);
      }
    }
    on_last_start();
  }
};

__device__ __forceinline__ void consume(Writer& writer, const MapOfC& c, Stages ring, Inbox inbox,
                                        Schedule schedule, int warp) {
  const int group = warp / 4, first_slab = group % tile_sharers * slabs;
  const auto strip_of = [&](int slab) { return 4 * (first_slab + slab) + warp % 4; };
  Consumer consumer{ring, group, SliceA{ring.stages + first_slab * SliceA::slab_bytes}.descriptor(),
                    SliceB{ring.stages + SliceA::bytes}.descriptor(), schedule.partner(threadIdx.x % 32)};

  for (unsigned turn = PING_PONG ? group : 0; schedule.has(turn); turn += PING_PONG ? 2 : 1) {
    const Tile tile = schedule.tile(turn);
    writer.expect(tile);
    if (PING_PONG && turn > 0) {
      consumer.position.skip(STEPS);
      // Out of turn, a consumer could take an older lap of the ring for its own.
      wait_at_named_barrier<2 * warpgroup_threads>(1 + group);
    }
    const auto hand_over = [&] {
      if (PING_PONG && schedule.has(turn + 1)) pass_named_barrier<2 * warpgroup_threads>(2 - group);
      if (LAG > 0 && group + 1 < CONSUMERS) pass_named_barrier<2 * warpgroup_threads>(group + 1);
    };
    SlabSums sums[slabs];
    if constexpr (is_same<DTYPE, e4m3>) {
      consumer.multiply_by_slices(sums, hand_over);
    } else {
      consumer.multiply(sums, hand_over);
    }
    if (BLOCK_M < 64 && warp % 4 >= strips) continue;

#pragma unroll
    for (int slab = 0; slab < slabs; ++slab) {
      if (SPLITS > 1 && !inbox.owns(strip_of(slab))) inbox.send(strip_of(slab), sums[slab]);
    }
#pragma unroll
    for (int slab = 0; slab < slabs; ++slab) {
      if (SPLITS > 1 && !inbox.owns(strip_of(slab))) continue;
      if (SPLITS > 1) inbox.gather(strip_of(slab), sums[slab]);
      writer.store(sums[slab], c, tile, strip_of(slab));
    }
  }
}

__global__ void __launch_bounds__(THREADS, 1)
    gemm_wgmma(i64 m, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
               const DTYPE* plain_b, Finish finish, Stored* c, const __grid_constant__ MapOfC map_of_c) {
  char* const memory = shared_memory();
  const Stages ring{shared_address(memory), shared_address(memory + barriers_start)};
  const Schedule schedule{static_cast<unsigned>(ceil_div(m, BLOCK_M * CLUSTER_M))};
  const Inbox inbox{memory + inbox_start,
                    {ring.barriers + Stages::barrier_bytes},
                    static_cast<int>(schedule.split),
                    blockIdx.x % team_size,
                    team_size};
  // The shuffle shows the compiler that a role is the whole warp's.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);

  if (warp == 4 * CONSUMERS && is_elected()) {
    a.prefetch();
    b.prefetch();
    Writer::prefetch(map_of_c);
  }
  if (warp == 0 && is_elected()) {
    ring.init(4 * tile_sharers * Schedule::partners);
    if (SPLITS > 1) inbox.init();
    publish_barriers();
  }
  const Tile first = warp > 0 ? schedule.tile(0) : Tile{};  // For the producer, while it waits anyway.
  if (PREFETCH > 0 && warp > 0 && warp < 4) prefetch_b(plain_b, first, threadIdx.x - 32, 96);
  __syncwarp();
  sync_cluster<cluster_size>();
  wait_for_previous_kernel();

  if (warp >= 4 * CONSUMERS) {
    if constexpr (TRADES_REGISTERS) shrink_registers<producer_registers>();
    if (warp == 4 * CONSUMERS && is_elected()) produce(a, b, ring, schedule, first);
  } else {
    if constexpr (TRADES_REGISTERS) grow_registers<consumer_registers>();
    const int buffer = BLOCK_M < 64 ? warp / 4 * strips + warp % 4 : warp;
    Writer writer(static_cast<int>(m), finish, c, memory + buffers_start + buffer * Writer::warp_bytes);
    consume(writer, map_of_c, ring, inbox, schedule, warp);
  }
}
