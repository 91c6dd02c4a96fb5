// Implicit GEMM by TMA and wgmma; layout.cuh has the method. A producer keeps two rings full, one of planes
// of the input and one of weights, and CONSUMERS warpgroups multiply them: each for some of a tile's filters,
// or with PING_PONG each on a tile of its own, so that one's epilogue hides behind the other's products.
#include "common/device/cluster_sum.cuh"
#include "common/device/overlap.cuh"
#include "common/device/ring.cuh"
#include "conv2d/halo/epilogue.cuh"
#include "conv2d/halo/repack.cuh"

static_assert(!PING_PONG || (CONSUMERS == 2 && SPLITS == 1), "two consumers take turns");
static_assert(SPLITS == 1 || SHARERS == 1, "a cluster has one purpose");

constexpr int tile_consumers = PING_PONG ? 1 : CONSUMERS;

// ---- Shared memory

using Planes = Ring<PLANE_STAGES, PLANE_BYTES>;
using Weights = Ring<WEIGHT_STAGES, step_bytes>;
using Inbox = ClusterSum<SPLITS, TILE_F / 16, PIXELS / 2>;

/// Weights that fit their ring are loaded once, and stay for all tiles.
constexpr bool weights_stay = WEIGHT_STAGES == steps;

constexpr int buffers_start = Planes::bytes + Weights::bytes;
constexpr int inbox_start = buffers_start + CONSUMERS * SlabWriter::warpgroup_bytes;
constexpr int barriers_start = inbox_start + Inbox::inbox_bytes;
static_assert(barriers_start + Planes::barrier_bytes + Weights::barrier_bytes + 8 <= SHARED_BYTES,
              "too little shared memory");

/// Padding after a row or an image is left out of the box where that before the next one can serve. The last
/// has no next, and reads what follows the box.
__device__ __forceinline__ void clear_after_boxes(char* planes, int thread, int threads) {
  constexpr int packets = (PLANE_BYTES - box_pixels * line) / 16;
  for (int stage = 0; stage < PLANE_STAGES; ++stage) {
    uint4* const after = reinterpret_cast<uint4*>(planes + stage * PLANE_BYTES + box_pixels * line);
    for (int i = thread; i < packets; i += threads) after[i] = {};
  }
  publish_shared_writes();
}

// ---- The producer

__device__ __forceinline__ void produce(const TensorMap& x, const DTYPE* packed, Planes planes,
                                        Weights weights, Schedule schedule) {
  constexpr int share_bytes = step_bytes / SHARERS;
  const char* const first_share = reinterpret_cast<const char*>(packed) +
                                  i64{schedule.filter_tile * SPLITS + schedule.split} * steps * step_bytes +
                                  schedule.sharer * share_bytes;
  const int first_channel = first_channel_of(schedule.filter_tile) + schedule.split * CHUNKS * TILE_C;

  Planes::Position plane;
  Weights::Position step;
  for (unsigned turn = 0; schedule.has(turn); ++turn) {
    const Tile tile = schedule.tile(turn);
    const int top = tile.sum_row() * STRIDE_H - PAD_TOP, left = tile.sum_column() * STRIDE_W - PAD_LEFT;
    const char* share = first_share;
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      for_each_tap([&](Tap tap) {
        if (tap.opens_plane()) {
          planes.claim(plane, box_pixels * line);
          x.load_pixels<EVICT_X>(planes.at(plane), tile.image, top + tap.row * DILATION_H,
                                 left + tap.column * DILATION_W, first_channel + chunk * TILE_C,
                                 planes.full(plane));
          plane.advance();
        }
        if (weights_stay && turn > 0) return;
        weights.claim(step);
        load_bulk<(SHARERS > 1)>(weights.at(step) + schedule.sharer * share_bytes, share, share_bytes,
                                 weights.full(step), (1 << SHARERS) - 1);
        share += step_bytes;
        step.advance();
      });
    }
  }
  if (SHARERS > 1) weights.drain(step);
}

// ---- The consumers

struct Consumer {
  Planes planes;
  Weights weights;
  int first_slab;
  Planes::Position plane;
  Weights::Position step;

  __device__ void release_plane(Planes::Position done) const {
    if (threadIdx.x % 32 == 0) planes.empty(done).arrive();
  }

  __device__ void release_step(Weights::Position done) const {
    if (weights_stay || threadIdx.x % 32 >= SHARERS) return;
    if constexpr (SHARERS == 1) weights.empty(done).arrive();
    if constexpr (SHARERS > 1) weights.empty(done).arrive_in(threadIdx.x % 32);
  }

  /// Passes over the other consumer's tile.
  __device__ void skip_tile() {
    plane.skip(CHUNKS * chunk_planes);
    if (!weights_stay) step.skip(steps);
  }

  __device__ __forceinline__ void start_step(SlabSums (&sums)[SLABS], SharedAddress first_pixel,
                                             bool adds) const {
    const Descriptor filters = k_major_descriptor(weights.at(step) + first_slab * 64 * line);
    const Descriptor pixels = k_major_descriptor(first_pixel);
    begin_wgmma_group();
#pragma unroll
    for (int byte = 0; byte < line; byte += 32) {
#pragma unroll
      for (int slab = 0; slab < SLABS; ++slab) {
        start_wgmma<DTYPE, true, true>(sums[slab], (filters + (slab * 64 * line + byte)).bits<line>(),
                                       (pixels + byte).bits<line>(), adds || byte > 0);
      }
    }
    end_wgmma_group();
  }

  /// One step's products are always running. `on_last_start` is called once all have started.
  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[SLABS], Callback on_last_start) {
    Planes::Position open_plane;
    Weights::Position running;
    if (weights_stay) step = {};
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      for_each_tap([&](Tap tap) {
        const bool follows = chunk > 0 || tap.row + tap.column > 0;
        const Planes::Position last_plane = open_plane;
        if (tap.opens_plane()) {
          planes.wait_until_full(open_plane = plane);
          plane.advance();
        }
        weights.wait_until_full(step);
        start_step(sums, planes.at(open_plane) + tap.first_pixel() * line, follows);
        wait_for_wgmma_groups<1>();
        if (follows) release_step(running);
        if (follows && tap.opens_plane()) release_plane(last_plane);
        running = step;
        step.advance();
      });
    }
    on_last_start();
    wait_for_wgmma_groups<0>();
#pragma unroll
    for (SlabSums& slab : sums) pin(slab);
    release_step(running);
    release_plane(open_plane);
  }
};

__device__ __forceinline__ void consume(Consumer consumer, const SlabWriter& writer, const OUT_DTYPE* bias,
                                        Inbox inbox, Schedule schedule, int warp) {
  const int group = warp / 4, first_filter = schedule.filter_tile * TILE_F + 64 * consumer.first_slab;
  const auto strip_of = [&](int slab) { return 4 * (consumer.first_slab + slab) + warp % 4; };
  float biases[SLABS][2] = {};
#pragma unroll
  for (int i = 0; HAS_BIAS && i < 2 * SLABS; ++i) {
    const int filter = first_filter + i / 2 * 64 + warp % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4;
    biases[i / 2][i % 2] = to_float(bias[smaller(filter, FILTERS - 1)]);
  }

  for (unsigned turn = PING_PONG ? group : 0; schedule.has(turn); turn += PING_PONG ? 2 : 1) {
    if (PING_PONG && turn > 0) {
      consumer.skip_tile();
      // Out of turn, a consumer could take an older lap of a ring for its own.
      wait_at_named_barrier<2 * warpgroup_threads>(1 + group);
    }
    SlabSums sums[SLABS];
    consumer.multiply(sums, [&] {
      if (PING_PONG && schedule.has(turn + 1)) pass_named_barrier<2 * warpgroup_threads>(2 - group);
    });

#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
      if (SPLITS > 1 && !inbox.owns(strip_of(slab))) inbox.send(strip_of(slab), sums[slab]);
    }
#pragma unroll
    for (int slab = 0; slab < SLABS; ++slab) {
      if (SPLITS > 1 && !inbox.owns(strip_of(slab))) continue;
      if (SPLITS > 1) inbox.gather(strip_of(slab), sums[slab]);
      writer.store(sums[slab], biases[slab], schedule.tile(turn), first_filter + 64 * slab);
    }
  }
}

__global__ void __launch_bounds__(THREADS, 1)
    conv2d_halo(i64 batch, const __grid_constant__ TensorMap x, const DTYPE* packed, const OUT_DTYPE* bias,
                OUT_DTYPE* y) {
  char* const memory = shared_memory();
  const Planes planes{shared_address(memory), shared_address(memory + barriers_start)};
  const Weights weights{planes.stages + Planes::bytes, planes.barriers + Planes::barrier_bytes};
  const Schedule schedule(batch);
  const Inbox inbox{memory + inbox_start,
                    {weights.barriers + Weights::barrier_bytes},
                    static_cast<int>(schedule.split),
                    0,
                    1};
  // The shuffle shows the compiler that a role is the whole warp's.
  const int warp = __shfl_sync(~0U, threadIdx.x / 32, 0);

  if (warp == 4 * CONSUMERS && is_elected()) x.prefetch();
  if (warp == 0 && is_elected()) {
    planes.init(4 * tile_consumers);
    weights.init(4 * tile_consumers * SHARERS);
    if (SPLITS > 1) inbox.init();
    publish_barriers();
  }
  if (SHARES_PADDING && warp > 0 && warp < 4) clear_after_boxes(memory, threadIdx.x - 32, 96);
  __syncthreads();
  if (Schedule::cluster_size > 1) sync_cluster<Schedule::cluster_size>();
  if constexpr (REPACKS) wait_for_previous_kernel();

  if (warp >= 4 * CONSUMERS) {
    if constexpr (TRADES_REGISTERS) shrink_registers<40>();
    if (warp == 4 * CONSUMERS && is_elected()) produce(x, packed, planes, weights, schedule);
  } else {
    if constexpr (TRADES_REGISTERS) grow_registers<232>();
    const SlabWriter writer(batch, y, memory + buffers_start + warp / 4 * SlabWriter::warpgroup_bytes,
                            3 + warp / 4);
    consume({planes, weights, warp / 4 % tile_consumers * SLABS}, writer, bias, inbox, schedule, warp);
  }
}
