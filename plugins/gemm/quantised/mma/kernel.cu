// Quantised weights on mma.sync. A block has WARPS_K teams of WARPS_N warps, and a warp takes STRIPS strips
// of 16 columns. The teams of all SPLITS blocks of a cluster take the steps along k in turn. Each team feeds
// a ring of its own, so it waits for no other until the sums are added up.
#include "common/device/cluster_sum.cuh"
#include "common/device/mma.cuh"
#include "common/device/ring.cuh"
#include "common/device/tile_order.cuh"
#include "gemm/quantised/load_run.cuh"
#include "gemm/quantised/pack.cuh"
#include "gemm/quantised/strip.cuh"
#include "gemm/quantised/writer.cuh"

constexpr int team_threads = 32 * WARPS_N, all_teams = WARPS_K * SPLITS, bands = BLOCK_M / 8;
constexpr int a_terms = GATHERS_A ? MOST_TERMS : K;

/// A stage has the rows of A, padded to spread them over the banks, and then a run of weights.
constexpr int row_bytes = 2 * BLOCK_K + 16, a_bytes = BLOCK_M * row_bytes, stage_bytes = a_bytes + RUN_BYTES;

/// A piece is the sums of a strip and a band of 8 rows.
constexpr int pieces = WARPS_N * STRIPS * bands, piece_bytes = 32 * sizeof(float4);
using WarpSums = float[STRIPS][bands][4];
using Inbox = ClusterSum<SPLITS, pieces, 4>;
static_assert(larger(STAGES * stage_bytes, all_teams > 1 ? pieces * piece_bytes : 0) + 8 * STAGES <=
                      TEAM_BYTES &&
                  WARPS_K * TEAM_BYTES + Inbox::inbox_bytes + 8 <= SHARED_BYTES,
              "too little shared memory");

struct Team {
  int warp = uniform_warp_index(), index = warp / WARPS_N, member = warp % WARPS_N;
  int thread = 32 * member + threadIdx.x % 32;
  char* memory = shared_memory() + index * TEAM_BYTES;

  __device__ bool leads() const { return member == 0 && is_elected(); }

  __device__ void meet() const {
    if constexpr (WARPS_N == 1) __syncwarp();
    if constexpr (WARPS_N > 1 && WARPS_K == 1) __syncthreads();
    if constexpr (WARPS_N > 1 && WARPS_K > 1) wait_at_named_barrier<team_threads>(1 + index);
  }
};

/// Starts a thread's share of the copies of one step. With BULK, one thread copies a whole run, and each
/// stage has a barrier that says when it has landed.
struct Loader {
  const Team& team;
  const char* runs;
  const DTYPE* a;  ///< This thread's first packet.
  int rows;  ///< From its first row on. The rest of a stage keeps what it has, and those sums are dropped.

  static constexpr unsigned row_packets = BLOCK_K / 8, turn_rows = team_threads / row_packets;

  __device__ Loader(const Team& own, const char* first_run, const DTYPE* first_row, int tile_rows)
      : team(own),
        runs(first_run + (BULK ? 0 : 16 * team.thread)),
        a(first_row + i64{row()} * a_terms + 8 * packet()),
        rows(tile_rows - row()) {
    asm("" : "+l"(runs), "+l"(a));  // Otherwise each step works them out again.
    if constexpr (BULK) {
      if (!team.leads()) return;
#pragma unroll
      for (int stage = 0; stage < STAGES; ++stage) landed(stage).init(1);
      publish_shared_writes();
    }
  }

  __device__ int row() const {
    return team.thread / row_packets;
  }
  __device__ int packet() const {
    return team.thread % row_packets;
  }
  __device__ Barrier landed(int stage) const {
    return {shared_address(team.memory) + TEAM_BYTES - 8 * (STAGES - stage)};
  }

  __device__ __forceinline__ void load_weights(int stage, int step) const {
    char* const to = team.memory + stage * stage_bytes + a_bytes;
    const char* const from = runs + step * step_stride;
    if constexpr (BULK) {
      if (!team.leads()) return;
      landed(stage).arrive_expecting(RUN_BYTES);
      load_run(shared_address(to), from, landed(stage));
    } else {
#pragma unroll
      for (int at = 0; at < RUN_BYTES; at += 16 * team_threads) {
        if (at + 16 * team_threads <= RUN_BYTES || at + 16 * team.thread < RUN_BYTES)
          copy_async<16>(to + 16 * team.thread + at, from + at);
      }
    }
  }

  __device__ __forceinline__ void load_a(int stage, int step) const {
    char* const to = team.memory + stage * stage_bytes + row() * row_bytes + 16 * packet();
    const bool is_inside = a_terms % BLOCK_K == 0 || step * BLOCK_K + 8 * packet() < a_terms;
#pragma unroll
    for (int i = 0; i < BLOCK_M; i += turn_rows) {
      if (i < rows) copy_async<16>(to + i * row_bytes, a + step * BLOCK_K + i64{i} * a_terms, is_inside);
    }
  }
};

__device__ __forceinline__ void multiply_stage(WarpSums& sums, const Team& team, int stage) {
  const char* const memory = team.memory + stage * stage_bytes;
  const SharedAddress line = shared_address(memory) + threadIdx.x % 8 * row_bytes + threadIdx.x % 32 / 8 * 16;
  Strip strips[STRIPS];
#pragma unroll
  for (int i = 0; i < STRIPS; ++i) strips[i] = {memory + a_bytes, team.member * STRIPS + i};

  unsigned rows[bands][2][2];  // Of two slices.
  WarpSums of_codes;           // With SCALE_SUMS, of the current span.
  float of_ones[bands][4];
#pragma unroll
  for (int slice = 0; slice < BLOCK_K / 16; ++slice) {
#pragma unroll
    for (int band = 0; band < (slice % 2 == 0 ? bands : 0); ++band) {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(rows[band][0][0]), "=r"(rows[band][0][1]), "=r"(rows[band][1][0]),
                     "=r"(rows[band][1][1])
                   : "r"(line + 8 * band * row_bytes + 32 * slice)
                   : "memory");
    }
    const auto multiply_rows = [&](float(&to)[bands][4], const unsigned(&fragment)[4]) {
#pragma unroll
      for (int band = 0; band < bands; ++band) {
#pragma unroll
        for (float& sum : to[band]) sum = SCALE_SUMS && 16 * slice % SPAN == 0 ? 0 : sum;
        multiply_add<DTYPE>(to[band], fragment, rows[band][slice % 2]);
      }
    };
    constexpr unsigned ones = is_same<DTYPE, f16> ? 0x3C003C00 : 0x3F803F80;
    if constexpr (SCALE_SUMS) multiply_rows(of_ones, {ones, ones, ones, ones});
#pragma unroll
    for (int i = 0; i < STRIPS; ++i) {
      unsigned fragment[4];
      if constexpr (SCALE_SUMS) {
        strips[i].unpack_codes(slice, fragment);
        multiply_rows(of_codes[i], fragment);
#pragma unroll
        for (int band = 0; band < (16 * (slice + 1) % SPAN == 0 ? bands : 0); ++band)
          strips[i].add_scaled(sums[i][band], of_codes[i][band], of_ones[band]);
      } else {
        strips[i].unpack(slice, fragment);
        multiply_rows(sums[i], fragment);
      }
    }
  }
}

/// The loads of all stages but one. Weights need not wait for the previous kernel.
__device__ __forceinline__ void fill_ring(const Loader& loader, int first_step, int steps) {
  constexpr bool overlaps = OVERLAP || GATHERS_A;
#pragma unroll
  for (int stage = 0; stage < (overlaps ? STAGES - 1 : 0); ++stage) {
    if (first_step + stage * all_teams < steps) loader.load_weights(stage, first_step + stage * all_teams);
  }
  if constexpr (overlaps) wait_for_previous_kernel();
#pragma unroll
  for (int stage = 0; stage < STAGES - 1; ++stage) {
    const int step = first_step + stage * all_teams;
    if (step < steps && !overlaps) loader.load_weights(stage, step);
    if (step < steps) loader.load_a(stage, step);
    commit_copies();
  }
}

__device__ __forceinline__ void multiply(WarpSums& sums, const Loader& loader, int first_step, int steps) {
  RingPosition<STAGES> position;
  int free_stage = STAGES - 1;
#pragma unroll 1
  for (int step = first_step; step < steps; step += all_teams) {
    wait_for_copies<STAGES - 2>();
    loader.team.meet();
    if (const int ahead = step + (STAGES - 1) * all_teams; ahead < steps) {
      loader.load_weights(free_stage, ahead);
      loader.load_a(free_stage, ahead);
    }
    commit_copies();
    if constexpr (BULK) loader.landed(position.stage).wait(position.parity);
    multiply_stage(sums, loader.team, position.stage);
    free_stage = position.stage;
    position.advance();
  }
}

/// Adds the teams' sums in a fixed order. The warps take the pieces in turn, and call `store(sums, piece)`.
template <class Store>
__device__ __forceinline__ void add_up(const WarpSums& sums, const Team& team, const Inbox& inbox,
                                       Store store) {
  constexpr int warps = WARPS_N * WARPS_K, turns = ceil_div(pieces, warps);
  const auto slot = [](char* memory, int piece) {
    return reinterpret_cast<float4*>(memory + piece * piece_bytes) + threadIdx.x % 32;
  };
  team.meet();
#pragma unroll
  for (int i = 0; i < STRIPS * bands; ++i) {
    const float(&own)[4] = sums[i / bands][i % bands];
    *slot(team.memory, team.member * STRIPS * bands + i) = {own[0], own[1], own[2], own[3]};
  }
  __syncthreads();

  if constexpr (SPLITS > 1) wait_for_cluster();
  float totals[turns][4] = {};
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const int piece = turn * warps + team.warp;
    if (piece >= pieces) break;
#pragma unroll
    for (int other = 0; other < WARPS_K; ++other) {
      const auto part =
          same_bits<Packet<float, 4>>(float4{*slot(shared_memory() + other * TEAM_BYTES, piece)});
#pragma unroll
      for (int i = 0; i < 4; ++i) totals[turn][i] += part.at[i];
    }
    if constexpr (SPLITS > 1) {
      if (!inbox.owns(piece)) inbox.send(piece, totals[turn]);
    }
  }
#pragma unroll
  for (int turn = 0; turn < turns; ++turn) {
    const int piece = turn * warps + team.warp;
    if (piece >= pieces || (SPLITS > 1 && !inbox.owns(piece))) continue;
    if constexpr (SPLITS > 1) inbox.gather(piece, totals[turn]);
    store(totals[turn], piece);
  }
}

__global__ void __launch_bounds__(THREADS, 1)
    quantised_mma(i64 m, const DTYPE* a, Order order, const char* packed, Finish::Argument finish,
                  OUT_DTYPE* c) {
  const Team team;
  const unsigned tiles_m = ceil_div(m, BLOCK_M), place = blockIdx.x / SPLITS;
  const TileIndex tile = tiles_m == 1 ? TileIndex{0, 0, place} : tile_at<8, tiles_n, true>(place, tiles_m);
  const i64 first_row = i64{tile.row} * BLOCK_M;
  const int first_column = tile.column * BLOCK_N, split = blockIdx.x % SPLITS;
  const int first_step = split * WARPS_K + team.index, steps = order.steps();

  const Loader loader{team, packed + tile.column * tile_stride, a + first_row * a_terms,
                      static_cast<int>(smaller<i64>(m - first_row, BLOCK_M))};
  fill_ring(loader, first_step, steps);
  // All blocks want the same few rows at once, so none of them would find its next step in L2.
  if (const i64 term = (i64{threadIdx.x} * gridDim.x + blockIdx.x) * 64;
      !GATHERS_A && tiles_m == 1 && term < m * K)
    prefetch_to_l2(a + term);

  char* const after_teams = shared_memory() + WARPS_K * TEAM_BYTES;
  const Inbox inbox{after_teams, {shared_address(after_teams + Inbox::inbox_bytes)}, split, 0, 1};
  if constexpr (SPLITS > 1) {
    if (threadIdx.x == 0) {
      inbox.init();
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncwarp();
    arrive_in_cluster();
  }
  const Writer writer{m, finish, c};
  writer.expect(first_row, first_column, threadIdx.x, THREADS);

  WarpSums sums = {};
  multiply(sums, loader, first_step, steps);

  if constexpr (all_teams == 1) {
#pragma unroll
    for (int i = 0; i < STRIPS; ++i) {
      writer.store(reinterpret_cast<const float(&)[4 * bands]>(sums[i]), first_row,
                   first_column + 16 * (team.member * STRIPS + i));
    }
  } else {
    add_up(sums, team, inbox, [&](const float(&totals)[4], int piece) {
      writer.store(totals, first_row + piece % bands * 8, first_column + piece / bands * 16);
    });
  }
}
