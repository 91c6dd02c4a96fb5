// Quantised weights on wgmma. A consumer unpacks SLABS slabs of 64 columns into registers, and multiplies
// them by BLOCK_M rows of A in shared memory. CLUSTER_N neighbouring blocks load those rows only once, and
// SPLITS such teams take the steps along k in turn.
#define WGMMA_WIDTH BLOCK_M
#include "common/device/hopper/skeleton.cuh"
#include "common/device/tile_order.cuh"
#include "gemm/quantised/load_run.cuh"
#include "gemm/quantised/pack.cuh"
#include "gemm/quantised/strip.cuh"
#include "gemm/quantised/writer.cuh"

struct Plan {
  SKELETON_MEMBERS();
  static constexpr int slabs = SLABS, strips = BLOCK_N / 16, lag = 0;
  using SlabSums = float[BLOCK_M / 2];
};

/// A stage has the lines of A, and then a run of weights.
using Rows = Slice<DTYPE, BLOCK_M, true, CLUSTER_N>;
constexpr int lines = BLOCK_K / Rows::terms, a_bytes = lines * Rows::bytes, cluster_size = CLUSTER_N * SPLITS;
using Stages = Ring<RING_STAGES, round_up(a_bytes + RUN_BYTES, 1024)>;
using Position = Stages::Position;

struct Tile {
  int row, column;  ///< `column` counts tiles. One outside C still loads its share of A.
};

struct Schedule {
  static constexpr unsigned columns = ceil_div(tiles_n, CLUSTER_N);

  unsigned rows;
  int steps;
  unsigned member = blockIdx.x % CLUSTER_N, split = blockIdx.x / CLUSTER_N % SPLITS;

  __device__ unsigned place(unsigned turn) const {
    return blockIdx.x / cluster_size + turn * (gridDim.x / cluster_size);
  }
  __device__ bool has(unsigned turn) const { return SPLITS > 1 ? turn == 0 : place(turn) < rows * columns; }

  __device__ Tile tile(unsigned turn) const {
    const TileIndex at =
        rows == 1 ? TileIndex{0, 0, place(turn)} : tile_at<8, columns, true>(place(turn), rows);
    return {static_cast<int>(at.row * BLOCK_M), static_cast<int>(at.column * CLUSTER_N + member)};
  }

  /// Calls `visit(tile, step, position)` for the block's stages in turn, and gives the position after them.
  template <class Visitor>
  __device__ __forceinline__ Position for_each_stage(Visitor visit) const {
    Position position;
    for (unsigned turn = 0; has(turn); ++turn) {
      const Tile current = tile(turn);
#pragma unroll 1
      for (int step = split; step < steps; step += SPLITS, position.advance()) visit(current, step, position);
    }
    return position;
  }
};

/// The first producer. It announces the bytes of the whole stage, and does not wait for the previous kernel.
__device__ __forceinline__ void load_weights(const Stages& ring, const Schedule& schedule,
                                             const char* packed) {
  const Position end = schedule.for_each_stage([&](Tile tile, int step, Position position) {
    const char* const run = packed + smaller(tile.column, tiles_n - 1) * tile_stride + step * step_stride;
    ring.claim(position, a_bytes + RUN_BYTES);
    load_run(ring.at(position) + a_bytes, run, ring.full(position));
  });
  if constexpr (CLUSTER_N > 1) ring.drain(end);
}

__device__ __forceinline__ void load_rows(const Stages& ring, const Schedule& schedule, const TensorMap& a) {
  const Sharing sharing{static_cast<unsigned short>(((1U << CLUSTER_N) - 1) << schedule.split * CLUSTER_N),
                        static_cast<int>(schedule.member)};
  schedule.for_each_stage([&](Tile tile, int step, Position position) {
    ring.wait_until_empty(position);
#pragma unroll
    for (int line = 0; line < lines; ++line) {
      Rows{ring.at(position) + line * Rows::bytes}.load<3, false>(
          a, 0, tile.row, step * BLOCK_K + line * Rows::terms, ring.full(position), sharing);
    }
  });
}

struct Consumer {
  static_assert(BLOCK_K / 16 % (2 * BATCH) == 0, "batches take two sets of registers in turn");

  Stages ring;
  const Schedule& schedule;
  int first_strip;
  Position position;

  __device__ void skip_tile() { position.skip(schedule.steps); }

  __device__ void release(Position done) const {
    ring.release<CLUSTER_N>(done, schedule.split * CLUSTER_N + threadIdx.x % 32);
  }

  /// The products of one batch of slices run while the next is unpacked.
  template <class Callback>
  __device__ __forceinline__ void multiply(Plan::SlabSums (&sums)[SLABS], Callback on_last_start) {
    Position running;
    bool has_begun = false;
    int step = schedule.split;
#pragma unroll 1
    do {
      const char* const run = shared_memory() + position.stage * Stages::stage_bytes + a_bytes;
      const Descriptor rows = Rows{ring.at(position)}.descriptor();
      Strip strips[SLABS];
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) strips[slab] = {run, first_strip + 4 * slab};
      ring.wait_until_full(position);
#pragma unroll
      for (int first = 0; first < BLOCK_K / 16; first += BATCH) {
        unsigned weights[BATCH * SLABS][4];
#pragma unroll
        for (int i = 0; i < BATCH * SLABS; ++i) {
          strips[i % SLABS].unpack(first + i / SLABS, weights[i]);
          // Otherwise the compiler could move the unpacking among the products.
#pragma unroll
          for (unsigned& word : weights[i]) asm volatile("" : "+r"(word));
        }
        begin_wgmma_group();
#pragma unroll
        for (int i = 0; i < BATCH * SLABS; ++i) {
          const int slice = first + i / SLABS;
          const Descriptor terms = rows + (slice / 4 * Rows::bytes + slice % 4 * Rows::quarter_bytes);
          start_wgmma<DTYPE>(sums[i % SLABS], weights[i], terms.bits(), has_begun || slice > 0);
        }
        end_wgmma_group();
        wait_for_wgmma_groups<1>();
        if (first == 0 && has_begun) release(running);
      }
      has_begun = true;
      running = position;
      position.advance();
      step += SPLITS;
    } while (step < schedule.steps);
    on_last_start();
    finish_wgmma_groups(sums);
    release(running);
  }
};

__global__ void __launch_bounds__(THREADS, 1)
    quantised_wgmma(i64 m, const __grid_constant__ TensorMap a, Order order, const char* packed,
                    Finish::Argument finish, OUT_DTYPE* c) {
  const auto ring = hopper::Skeleton<Plan>::first_ring<Stages>();
  const Schedule schedule{static_cast<unsigned>(ceil_div(m, BLOCK_M)), order.steps()};
  const hopper::Skeleton<Plan> block(schedule.split, schedule.member, CLUSTER_N);
  block.set_up([&] { a.prefetch(); }, [&](int readers) { ring.init(readers * CLUSTER_N); });
  // The first runs set out for L2 while the block or its cluster meets.
  if (block.is_producer(1)) {
    const char* const first = packed + smaller(schedule.tile(0).column, tiles_n - 1) * tile_stride;
    for (int i = 0, step = schedule.split; i < PREFETCH && step < schedule.steps; ++i, step += SPLITS)
      prefetch_bulk(first + step * step_stride, RUN_BYTES);
  }
  __syncwarp();
  sync_cluster<cluster_size>();

  const auto load = [&] {
    if (block.is_producer(1)) load_weights(ring, schedule, packed);
    __syncwarp();
    wait_for_previous_kernel();
    if (block.is_producer(0)) load_rows(ring, schedule, a);
  };
  block.play(load, [&] {
    wait_for_previous_kernel();
    const Writer writer{m, finish, c};
    block.take_tiles(schedule, Consumer{ring, schedule, block.strip_of(0)}, [&](unsigned turn) {
      constexpr int threads = warpgroup_threads * Plan::tile_sharers;
      const Tile tile = schedule.tile(turn);
      writer.expect(tile.row, tile.column * BLOCK_N, threadIdx.x % threads, threads);
      return [&, tile](const Plan::SlabSums& sums, int, int strip) {
        writer.store(sums, tile.row, tile.column * BLOCK_N + 16 * strip);
      };
    });
  });
}
