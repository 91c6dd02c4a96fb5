// Implicit GEMM by TMA and wgmma; layout.cuh has the method. A producer keeps two rings full, one of planes
// of the input and one of weights, and CONSUMERS warpgroups multiply them, each for some of a tile's filters
// or each on a tile of its own.
#define WGMMA_WIDTH PASS_N
#include "common/device/hopper/skeleton.cuh"
#include "conv2d/halo/writer.cuh"
#if HAS_PAIRS
#include "conv2d/halo/f32.cuh"
#elif REPACKS
#include "conv2d/halo/repack.cuh"
#endif

static_assert(SPLITS == 1 || SHARERS == 1, "a cluster has one purpose");

struct Plan {
  SKELETON_MEMBERS();
  static constexpr int strips = TILE_F / 16, slabs = SLABS, lag = 0, staged_tiles = STAGED_TILES;
  using SlabSums = ::SlabSums;
};
using Block = hopper::Skeleton<Plan, LOADER_GROUPS>;

/// For f32, a stage has a plane of high values and one of low values.
constexpr int stage_planes = HAS_PAIRS ? 2 : 1;
using Planes = Ring<PLANE_STAGES, stage_planes * PLANE_BYTES>;
using Weights = Ring<WEIGHT_STAGES, step_bytes>;
static_assert(Planes::bytes + Weights::bytes <= Plan::buffers_start, "too little shared memory");

/// Weights that fit their ring are loaded once, and stay for all tiles.
constexpr bool weights_stay = WEIGHT_STAGES == steps;

/// With OVERLAP, the ring's first lap of weights is requested before the wait.
constexpr int early_steps = OVERLAP ? smaller(WEIGHT_STAGES, steps) : 0;

using Staged = hopper::StagedOperand<Plan, PixelSlot, 4 * CONSUMERS / writing_warps>;
/// Without `staged_tiles`, a second pointer to y takes the map's place.
using MapOfOperand = Select<(STAGED_TILES > 0), TensorMap, OUT_DTYPE*>::Type;
/// For f32, warps of their own read x.
using SourceOfX = Select<HAS_PAIRS, const DTYPE*, TensorMap>::Type;

/// Padding after a row or an image is left out of the box where that before the next one can serve. The last
/// has no next, and reads what follows the box.
__device__ __forceinline__ void clear_after_boxes(char* planes, int thread, int threads) {
  constexpr int packets = (PLANE_BYTES - box_pixels * line) / 16;
  for (int stage = 0; stage < PLANE_STAGES * stage_planes; ++stage) {
    uint4* const after = reinterpret_cast<uint4*>(planes + stage * PLANE_BYTES + box_pixels * line);
    for (int i = thread; i < packets; i += threads) after[i] = {};
  }
  publish_shared_writes();
}

// ---- The producer

constexpr int share_bytes = step_bytes / SHARERS;

/// What this block loads of the first step's weights.
__device__ __forceinline__ const char* first_share_of(const DTYPE* packed, Schedule schedule) {
  return reinterpret_cast<const char*>(packed) +
         i64{schedule.filter_tile * SPLITS + schedule.split} * steps * step_bytes +
         schedule.sharer * share_bytes;
}

__device__ __forceinline__ void load_step(const Weights& weights, const Weights::Position& step,
                                          const char* share, Schedule schedule) {
  weights.claim(step);
  load_bulk<(SHARERS > 1)>(weights.at(step) + schedule.sharer * share_bytes, share, share_bytes,
                           weights.full(step), (1 << SHARERS) - 1);
}

/// It never blocks. The blocks that have the same weights take turns to ask L2 for the steps after the first
/// lap.
__device__ __forceinline__ void preload(const DTYPE* packed, Weights weights, Schedule schedule) {
  constexpr unsigned alike_apart = Schedule::cluster_size * FILTER_TILES;
  const char* const first = first_share_of(packed, schedule);
#pragma unroll 1
  for (unsigned step = 0; step != early_steps; ++step)
    load_step(weights, {step}, first + step * step_bytes, schedule);
#pragma unroll 1
  for (int step = early_steps + blockIdx.x / alike_apart; step < smaller(steps, 128);
       step += gridDim.x / alike_apart)
    prefetch_bulk(first + step * step_bytes, share_bytes);
}

__device__ __forceinline__ void produce(const SourceOfX& x, const DTYPE* packed, Planes planes,
                                        Weights weights, Schedule schedule) {
  const char* const first_share = first_share_of(packed, schedule);

  [[maybe_unused]] Planes::Position plane;
  Weights::Position step;
  for (unsigned turn = 0; schedule.has(turn); ++turn) {
    [[maybe_unused]] const Tile tile = schedule.tile(turn);
    const char* share = first_share;
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      for_each_tap([&](Tap tap) {
#if !HAS_PAIRS
        if (tap.opens_plane()) {
          planes.claim(plane, box_pixels * line);
          x.load<4, false, EVICT_X>(planes.at(plane), schedule.corner_of_plane(tile, chunk, tap),
                                    planes.full(plane));
          plane.advance();
        }
#endif
        if (weights_stay && turn > 0) return;
        if (!OVERLAP || turn > 0 || share >= first_share + early_steps * step_bytes)
          load_step(weights, step, share, schedule);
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

  __device__ void release_step(Weights::Position done) const {
    if (!weights_stay) weights.release<SHARERS>(done, threadIdx.x % 32);
  }

  __device__ void skip_tile() {
    plane.skip(CHUNKS * chunk_planes);
    if (!weights_stay) step.skip(steps);
  }

#if HAS_PAIRS
  template <class Callback>
  __device__ __forceinline__ void multiply(SlabSums (&sums)[SLABS], Callback on_last_start) {
    if (weights_stay) step = {};
    memset(sums, 0, sizeof sums);
#pragma unroll 1
    for (int chunk = 0; chunk < CHUNKS; ++chunk) {
      for_each_tap([&](Tap tap) {
        if (tap.opens_plane()) planes.wait_until_full(plane);
        weights.wait_until_full(step);
        const Descriptor high = k_major_descriptor(planes.at(plane) + tap.first_pixel() * line);
        const bool closes_plane = tap.row + PERIOD_H >= FILTER_H && tap.column + PERIOD_W >= FILTER_W;
#pragma unroll
        for (int slab = 0; slab < SLABS; ++slab) {
          hopper::add_pair_products<line, PASS_N, steps == 1>(
              sums[slab], weights.at(step) + (first_slab + slab) * 64 * line, high, high + PLANE_BYTES, [&] {
                if (slab + 1 == SLABS) release_step(step);
                if (slab + 1 == SLABS && closes_plane) planes.release(plane);
              });
        }
        step.advance();
        if (closes_plane) plane.advance();
      });
    }
    on_last_start();
  }
#else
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
        if (follows && tap.opens_plane()) planes.release(last_plane);
        running = step;
        step.advance();
      });
    }
    on_last_start();
    finish_wgmma_groups(sums);
    release_step(running);
    planes.release(open_plane);
  }
#endif
};

/// Keeps this warp's slots of the staged operand on their way.
template <class Map>
struct OperandSupply {
  const Map& map;
  const Block& block;
  Schedule schedule;
  Staged staged{block.warp / writing_warps};

  __device__ __forceinline__ void start(const SlabWriter& writer) const {
    if constexpr (is_staged) {
      if (requests())
        staged.start(block.first_turn(), [this](unsigned turn, int slab) { request(turn, slab); });
      writer.meet();
    }
  }

  __device__ __forceinline__ PixelSlot wait(unsigned turn, int slab) const {
    if constexpr (is_staged) return staged.wait(turn, slab);
    return {};
  }

  __device__ __forceinline__ void refill(unsigned turn, int slab) const {
    if constexpr (is_staged && SPLITS == 1) {
      if (requests()) request(turn + Staged::lead, slab);
      __syncwarp();
    }
  }

  static constexpr bool is_staged = is_same<Map, TensorMap>;

  __device__ bool requests() const { return block.warp % writing_warps == 0 && is_elected(); }

  __device__ __forceinline__ void request(unsigned turn, int slab) const {
    const int strip = block.strip_of(slab);
    if (!schedule.has(turn) || !block.inbox.owns(strip)) return;
    const Tile tile = schedule.tile(turn);
    const int filter = schedule.filter_tile * TILE_F + 16 * strip;
    staged.load<4>(turn, slab, map, {filter, tile.column, tile.row, tile.image}, staged_box_pixels);
  }
};

__global__ void __launch_bounds__(THREADS, 1)
    conv2d_halo(i64 batch, const __grid_constant__ SourceOfX x, const DTYPE* packed, Finish finish,
                OUT_DTYPE* y, const __grid_constant__ MapOfOperand map_of_operand, const DTYPE* plain_w) {
  const auto planes = Block::first_ring<Planes>();
  const Weights weights{planes.stages + Planes::bytes, planes.barriers + Planes::barrier_bytes};
  const Schedule schedule(batch);
  const Block block(schedule.split, 0, 1);
  const int warp = block.warp;

  const auto prefetch_maps = [&] {
#if !HAS_PAIRS
    x.prefetch();
#endif
  };
  const auto init_rings = [&](int readers) {
    planes.init(readers, HAS_PAIRS ? 32 * splitting_warps : 1);
    weights.init(readers * SHARERS);
  };
  block.set_up(prefetch_maps, init_rings);
  // For f32, a stale NaN there would pass for a lost sum.
  if ((SHARES_PADDING || HAS_PAIRS) && warp > 0 && warp < 4)
    clear_after_boxes(shared_memory(), threadIdx.x - 32, 96);
  __syncthreads();
  if (Schedule::cluster_size > 1) sync_cluster<Schedule::cluster_size>();
  if constexpr (REPACKS && !OVERLAP) wait_for_previous_kernel();

  const auto load = [&] {
    if constexpr (OVERLAP) {
      if (block.is_producer()) preload(packed, weights, schedule);
      __syncwarp();
      wait_for_previous_kernel();
    }
    if (block.is_producer()) produce(x, packed, planes, weights, schedule);
#if HAS_PAIRS
    if (warp > 4 * CONSUMERS) Splitter<Planes>(batch, x, planes, warp - 4 * CONSUMERS - 1).run(schedule);
#endif
  };
  block.play(load, [&] {
    const SlabWriter writer(batch, finish, y,
                            block.buffer<CONSUMERS, SlabWriter::warpgroup_bytes, Staged::bytes>(warp / 4),
                            3 + warp / 4);
    const int first_filter = schedule.filter_tile * TILE_F + 64 * block.first_slab();
    float biases[SLABS][2] = {};
    FilterOperands operands[SLABS];
#pragma unroll
    for (int i = 0; i < 2 * SLABS; ++i) {
      const int filter = first_filter + i / 2 * 64 + warp % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4;
      biases[i / 2][i % 2] = finish.offset(smaller(filter, FILTERS - 1));
      operands[i / 2].load(finish, i % 2, filter);
    }
    if constexpr (OVERLAP) wait_for_previous_kernel();

    const OperandSupply<MapOfOperand> supply{map_of_operand, block, schedule};
    supply.start(writer);
    block.take_tiles(schedule, Consumer{planes, weights, block.first_slab()}, [&](unsigned turn) {
      return [&, turn](SlabSums& sums, int slab, int strip) {
#if HAS_PAIRS
        hopper::replace_lost_sums(sums, [&](int in_strip, int pixel) {
          return plain_sum(batch, x, plain_w, schedule.tile(turn),
                           schedule.filter_tile * TILE_F + 16 * strip + in_strip, pixel);
        });
#endif
        writer.store(sums, biases[slab], operands[slab], schedule.tile(turn), first_filter + 64 * slab,
                     supply.wait(turn, slab), [&] { supply.refill(turn, slab); });
      };
    });
  });
}
