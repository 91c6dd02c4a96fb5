// tf32 in the layout nn, with no repacking. wgmma cannot transpose a tf32 operand in shared memory, but its
// left operand may come from registers. So this computes the transpose of C: the consumers read B into
// registers in any order they like, and A is the right operand.
#define WGMMA_WIDTH BLOCK_M
#include "common/device/hopper/producer.cuh"
#include "gemm/finish.cuh"

/// A slice of B, as panels of 32 columns in which each term is a line. The blocks that share it take turns.
struct Panels {
  static constexpr int terms = 32, columns = 32, count = BLOCK_N / columns;
  static constexpr int bytes_of_one = terms * line_bytes, bytes = count * bytes_of_one;
  static_assert(count % CLUSTER_M == 0, "each block loads whole panels");

  SharedAddress address;

  template <int Axes, bool ReadOnce>
  __device__ void load(const TensorMap& map, int matrix, int column, int term, Barrier landed,
                       Sharing sharing) const {
#pragma unroll
    for (int first = 0; first < count; first += CLUSTER_M) {
      const int panel = first + sharing.part;
      map.load<Axes, (CLUSTER_M > 1), ReadOnce>(
          address + panel * bytes_of_one, {column + panel * columns, term, matrix}, landed, sharing.blocks);
    }
  }
};

/// For the skeleton, a tile's rows are columns of C.
struct Plan : hopper::ProductDefaults {
  SKELETON_MEMBERS();
  static constexpr int block_m = BLOCK_M, block_n = BLOCK_N, block_k = BLOCK_K, steps = STEPS, parts = 1;
  static constexpr int cluster_m = CLUSTER_M, cluster_n = CLUSTER_N, team_size = cluster_m * cluster_n;
  static constexpr int cluster_size = splits * team_size, pitch = N, batch_count = BATCH_COUNT;
  static constexpr int strips = BLOCK_N / 16, slabs = BLOCK_N / 64 / tile_sharers, lag = LAG, band = 8;
  static constexpr bool persistent = PERSISTENT, evicts_b = false;

  using SlabSums = float[BLOCK_M / 2];
  using SliceA = Slice<tf32, BLOCK_M, true, cluster_n>;
  using SliceB = Panels;
  static constexpr int stage_slices = 1, lines_of_b = 1, slice_bytes = SliceA::bytes + SliceB::bytes;
  using Stages = Ring<stages, slice_bytes>;
};
using Schedule = hopper::Schedule<Plan>;

/// A lane's two rows of the product are the column of the tile that this gives, and the next one. Half a
/// warp then reads all banks, and a warp writes whole sectors.
__device__ __forceinline__ int own_column(int strip) {
  const int pair = threadIdx.x % 32 / 4;
  return strip / 2 * 32 + strip % 2 * 8 + pair / 2 % 2 * 16 + pair / 4 * 4 + pair % 2 * 2;
}

struct Consumer {
  using Position = Plan::Stages::Position;
  using Fragments = unsigned[Plan::slabs][4][4];

  Plan::Stages ring;
  int group, first_strip;
  unsigned partner;
  Position position, running;

  __device__ void skip_tile() { position.skip(STEPS); }

  /// One step's products are always running, so two sets of fragments take turns.
  template <class Callback>
  __device__ __forceinline__ void multiply(Plan::SlabSums (&sums)[Plan::slabs], Callback on_last_start) {
    Fragments even, odd;
#pragma unroll 1
    for (int step = 0; step + 1 < STEPS; step += 2) {
      take_step(sums, even, step);
      take_step(sums, odd, step + 1);
    }
    if constexpr (STEPS % 2 == 1) take_step(sums, even, STEPS - 1);
    on_last_start();
    finish_wgmma_groups(sums);
    ring.release<Schedule::partners>(running, partner);
  }

  __device__ __forceinline__ void read(Fragments& b) const {
    const int column = own_column(first_strip);
    const SharedAddress panel = ring.at(position) + Plan::SliceA::bytes + column / 32 * Panels::bytes_of_one;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SharedAddress first =
          panel + swizzled<line_bytes>((4 * half + threadIdx.x % 4) * line_bytes + column % 32 * 4);
#pragma unroll
      for (int i = 0; i < 4 * Plan::slabs; ++i) {
        unsigned* const words = b[i / 4][i % 4] + 2 * half;
        asm volatile("ld.shared.v2.b32 {%0, %1}, [%2];"
                     : "=r"(words[0]), "=r"(words[1])
                     : "r"(first + i / 4 * 2 * Panels::bytes_of_one + i % 4 * 8 * line_bytes)
                     : "memory");
      }
    }
  }

  __device__ __forceinline__ void take_step(Plan::SlabSums (&sums)[Plan::slabs], Fragments& b, int step) {
    if (LAG > 0 && step == STEPS - LAG && group > 0) wait_at_named_barrier<2 * warpgroup_threads>(group);
    ring.wait_until_full(position);
    read(b);
    const Descriptor a = k_major_descriptor(ring.at(position));
    begin_wgmma_group();
#pragma unroll
    for (int quarter = 0; quarter < 4; ++quarter) {
#pragma unroll
      for (int slab = 0; slab < Plan::slabs; ++slab)
        start_wgmma<tf32>(sums[slab], b[slab][quarter], (a + 32 * quarter).bits(), step > 0 || quarter > 0);
    }
    end_wgmma_group();
    wait_for_wgmma_groups<1>();
    if (step > 0) ring.release<Schedule::partners>(running, partner);
    running = position;
    position.advance();
  }
};

/// Straight from the registers, two neighbouring columns at a time.
__device__ __forceinline__ void store_strip(const Plan::SlabSums& sums, i64 m, hopper::Tile tile, int strip,
                                            Finish finish, OUT_DTYPE* c) {
  const int column = tile.column + own_column(strip), first_row = tile.row + threadIdx.x % 4 * 2;
  if (column >= N) return;
  const auto offsets = finish.offsets<2>(column);
  const i64 first = (tile.matrix * m + first_row) * N + column;
  const int rows = static_cast<int>(m) - first_row;
#pragma unroll
  for (int i = 0; i < BLOCK_M / 4; ++i) {
    const int down = i / 2 * 8 + i % 2;
    OperandValues operands[2];
    if (down < rows) finish.load(operands, first + i64{down} * N);
    const auto finished = [&](int j) {
      return finish(sums[i / 2 * 4 + i % 2 + 2 * j], to_float(offsets.at[j]), 1, operands[j]);
    };
    store_global_packet_if(down < rows, c + first + i64{down} * N,
                           pair_from_floats<OUT_DTYPE>(finished(0), finished(1)));
  }
}

__global__ void __launch_bounds__(THREADS, 1)
    gemm_swapped(i64 m, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
                 Finish finish, OUT_DTYPE* c) {
  const auto ring = hopper::Skeleton<Plan>::first_ring<Plan::Stages>();
  const Schedule schedule{static_cast<unsigned>(ceil_div(m, BLOCK_M * CLUSTER_M))};
  const hopper::Skeleton<Plan> block(schedule.split, blockIdx.x % Plan::team_size, Plan::team_size);
  const auto prefetch_maps = [&] {
    a.prefetch();
    b.prefetch();
  };
  block.set_up(prefetch_maps, [&](int readers) { ring.init(readers * Schedule::partners); });
  const hopper::Tile first = schedule.tile(0);
  __syncwarp();
  sync_cluster<Plan::cluster_size>();
  wait_for_previous_kernel();

  const auto load = [&] {
    if (block.is_producer())
      hopper::Producer<Plan>{a, b, ring, schedule}.run<hopper::Loads::both>(first, [] {});
  };
  block.play(load, [&] {
    const Consumer consumer{ring, block.warp / 4, block.strip_of(0), schedule.partner(threadIdx.x % 32)};
    block.take_tiles(schedule, consumer, [&](unsigned turn) {
      const hopper::Tile tile = schedule.tile(turn);
      constexpr int threads = Plan::tile_sharers * warpgroup_threads;
      prefetch_operands<Finish::per_output, OUT_DTYPE, BLOCK_N>(
          finish, (tile.matrix * m + tile.row) * N + tile.column, N, smaller<i64>(m - tile.row, BLOCK_M),
          N - tile.column, threadIdx.x % threads, threads);
      return [&, tile](const Plan::SlabSums& sums, int, int strip) {
        store_strip(sums, m, tile, strip, finish, c);
      };
    });
  });
}
