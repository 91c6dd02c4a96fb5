// Persistent blocks of specialised warpgroups. A producer keeps a ring of slices full by TMA, and CONSUMERS
// multiply them with wgmma: together on each tile, or with PING_PONG each on a tile of its own, so that one's
// epilogue hides behind the other's products.
#include "gemm/wgmma/epilogue.cuh"

constexpr int cluster_size = CLUSTER_M * CLUSTER_N;
constexpr int tile_sharers = PING_PONG ? 1 : CONSUMERS;
constexpr int slabs = BLOCK_M / tile_sharers / 64;  // Of 64 rows, in one consumer.
constexpr int slices = ceil_div(K, slice_terms);
static_assert(cluster_size <= 2 && (!PING_PONG || CONSUMERS == 2), "blocks and consumers pair up");

// Blocks that are neighbours along n share A, and those along m share B.
using SliceA = Slice<BLOCK_M, !TRANSPOSE_A, CLUSTER_N>;
using SliceB = Slice<BLOCK_N, TRANSPOSE_B, CLUSTER_M>;
constexpr int stage_bytes = SliceA::bytes + SliceB::bytes;

// With several consumers, a block starts with too few registers for wide sums.
constexpr bool trades_registers = CONSUMERS > 1 && slabs* BLOCK_N / 2 >= 96;
constexpr int producer_registers = CONSUMERS == 2 ? 40 : 32, consumer_registers = CONSUMERS == 2 ? 232 : 160;
static_assert(producer_registers + CONSUMERS * consumer_registers <=
                  512 / (CONSUMERS + 1) / 8 * 8 * (CONSUMERS + 1),
              "a consumer would wait for ever for registers that the block does not have");

/// Shared memory: the stages, the epilogue's buffers, and a full and an empty barrier for each stage. Steps
/// count the slices of all of a block's tiles.
struct Ring {
  SharedAddress start;

  __device__ SliceA a(unsigned step) const { return {start + step % STAGES * stage_bytes}; }
  __device__ SliceB b(unsigned step) const { return {a(step).address + SliceA::bytes}; }
  __device__ SharedAddress buffers(int warp) const {
    return start + STAGES * stage_bytes + warp * Epilogue::warp_bytes;
  }
  __device__ Barrier full(unsigned step) const { return {buffers(4 * CONSUMERS) + step % STAGES * 16}; }
  __device__ Barrier empty(unsigned step) const { return {full(step).address + 8}; }
  __device__ static unsigned parity(unsigned step) { return step / STAGES % 2; }

  /// Each warp frees a stage in every block that loads into it.
  __device__ void release(unsigned step) const {
    const unsigned lane = threadIdx.x % 32;
    if (cluster_size == 1 && lane == 0) empty(step).arrive();
    if (cluster_size > 1 && lane < cluster_size) empty(step).arrive_in(lane);
  }
};

/// Deals out tiles to clusters, down bands of BAND tile rows, so that those that run together share operands
/// in L2. A block whose tile lies outside C still loads its part for its neighbour.
struct Schedule {
  struct Tile {
    int matrix, row, column;
  };
  static constexpr unsigned columns = ceil_div(N, BLOCK_N* CLUSTER_N);

  unsigned rows;
  unsigned rank = blockIdx.x % cluster_size;

  __device__ unsigned place(unsigned turn) const { return (blockIdx.x + turn * gridDim.x) / cluster_size; }
  __device__ bool has(unsigned turn) const { return place(turn) < BATCH_COUNT * rows * columns; }

  __device__ Tile tile(unsigned turn) const {
    const unsigned matrix = BATCH_COUNT > 1 ? place(turn) / (rows * columns) : 0;
    const unsigned in_matrix = place(turn) - matrix * rows * columns;
    const unsigned top = in_matrix / (BAND * columns) * BAND, in_band = in_matrix % (BAND * columns);
    const unsigned height = smaller<unsigned>(BAND, rows - top);
    return {static_cast<int>(matrix),
            static_cast<int>(((top + in_band % height) * CLUSTER_M + rank % CLUSTER_M) * BLOCK_M),
            static_cast<int>((in_band / height * CLUSTER_N + rank % CLUSTER_N) * BLOCK_N)};
  }
};

__device__ __forceinline__ void produce(const TensorMap& a, const TensorMap& b, Ring ring,
                                        Schedule schedule) {
  unsigned step = 0;
  for (unsigned turn = 0; schedule.has(turn); ++turn) {
    const auto [matrix, row, column] = schedule.tile(turn);
#pragma unroll 1
    for (int term = 0; term < K; term += slice_terms, ++step) {
      ring.empty(step).wait(Ring::parity(step) ^ 1);  // A new barrier passes this at once.
      ring.full(step).arrive_expecting(stage_bytes);
      ring.a(step).load(a, matrix, row, term, schedule.rank % CLUSTER_N, ring.full(step));
      ring.b(step).load(b, matrix, column, term, schedule.rank % CLUSTER_M, ring.full(step));
    }
  }
}

/// Starts the products of one tile, and leaves those of its last slice running.
__device__ __forceinline__ void multiply(float (&sums)[slabs][BLOCK_N / 2], Ring ring, unsigned first_step,
                                         int row) {
#pragma unroll 1
  for (int slice = 0; slice < slices; ++slice) {
    const unsigned step = first_step + slice;
    ring.full(step).wait(Ring::parity(step));
    begin_wgmma_group();
#pragma unroll
    for (int term = 0; term < slice_terms; term += 16) {
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
        start_wgmma<DTYPE, SliceA::k_major, SliceB::k_major>(
            sums[slab], ring.a(step).descriptor(row + 64 * slab, term), ring.b(step).descriptor(0, term),
            slice > 0 || term > 0);
      }
    }
    end_wgmma_group();
    wait_for_wgmma_groups<1>();
    if (slice > 0) ring.release(step - 1);
  }
}

__device__ __forceinline__ void consume(const Output& c, Epilogue epilogue, Ring ring, Schedule schedule,
                                        int warp) {
  const int consumer = warp / 4, first_row = consumer % tile_sharers * slabs * 64;
  for (unsigned turn = PING_PONG ? consumer : 0; schedule.has(turn); turn += PING_PONG ? 2 : 1) {
    float sums[slabs][BLOCK_N / 2];
    // Out of turn, a consumer could take an older lap of the ring for its own.
    if (PING_PONG && turn > 0) wait_at_named_barrier<2 * warpgroup_threads>(1 + consumer);
    multiply(sums, ring, turn * slices, first_row);
    if (PING_PONG && schedule.has(turn + 1)) pass_named_barrier<2 * warpgroup_threads>(2 - consumer);
    wait_for_wgmma_groups<0>();
    pin(sums);
    ring.release(turn * slices + slices - 1);

    const auto [matrix, row, column] = schedule.tile(turn);
#pragma unroll
    for (int slab = 0; slab < slabs; ++slab)
      epilogue.store(sums[slab], c, matrix, row + first_row + 64 * slab + warp % 4 * 16, column);
  }
  epilogue.drain();
}

__global__ void __launch_bounds__(THREADS, 1)
    gemm_wgmma(i64 m, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
               const OUT_DTYPE* __restrict__ bias, const __grid_constant__ Output c) {
  extern __shared__ unsigned char memory[];
  // The swizzle works on addresses, and repeats every 1024 bytes.
  const Ring ring{(static_cast<SharedAddress>(__cvta_generic_to_shared(memory)) + 1023) & ~1023U};
  const Schedule schedule{static_cast<unsigned>(ceil_div(m, BLOCK_M * CLUSTER_M))};
  const int warp =
      __shfl_sync(~0U, threadIdx.x / 32, 0);  // Shows the compiler that a role is the whole warp's.
  const bool is_loader = threadIdx.x == CONSUMERS * warpgroup_threads;

  if (is_loader) {
    a.prefetch();
    b.prefetch();
    for (int stage = 0; stage < STAGES; ++stage) {
      ring.full(stage).init(1);
      ring.empty(stage).init(4 * tile_sharers * cluster_size);
    }
    publish_barriers();
  }
  __syncwarp();
  sync_cluster<cluster_size>();

  if (warp >= 4 * CONSUMERS) {
    if constexpr (trades_registers) shrink_registers<producer_registers>();
    if (is_loader) produce(a, b, ring, schedule);
    __syncwarp();
  } else {
    if constexpr (trades_registers) grow_registers<consumer_registers>();
    consume(c, Epilogue(bias, static_cast<int>(m), ring.buffers(warp)), ring, schedule, warp);
  }
  if constexpr (cluster_size > 1)
    sync_cluster<cluster_size>();  // A neighbour may still arrive at these barriers.
}
