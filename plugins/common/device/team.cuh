// Threads that reduce sets of elements together, always in the same order. spaces/team.hpp is the host's
// side.
//
// The data is [outer, SET_ROWS, SET_COLUMNS, SET_RUN], and each outer index and column is one set. A packet
// of VECTOR elements lies within a run, or holds the whole runs of several sets. The sets of a packet are a
// unit.
//
// A unit has MEMBERS threads in each of the SPLITS blocks of a cluster, which take its packets in turn. LANES
// neighbouring threads have neighbouring units, so that a warp's loads are contiguous.
#pragma once

#include "common/device/values.cuh"

/// `Index` is unsigned, and holds the index of any element. With `Holds`, a thread keeps its packets in
/// registers. Otherwise each pass reads them again.
template <class Index, bool Holds>
class Team {
  static constexpr int width = LANES * MEMBERS, crew = MEMBERS * SPLITS;
  static_assert(width <= 32 ? SPLITS == 1 : width == THREADS,
                "a team lies within a warp, or fills its blocks");

 public:
  static constexpr int sets = VECTOR > SET_RUN ? VECTOR / SET_RUN : 1;
  static constexpr i64 set_size = i64{SET_ROWS} * SET_RUN;

 private:
  static constexpr Index columns = SET_COLUMNS / sets, run = ceil_div(i64{SET_RUN}, VECTOR);
  static constexpr Index packets = SET_ROWS * run;

 public:
  /// The packets of one thread, of which the last may be missing.
  static constexpr Index items = ceil_div(packets, crew);

  /// The elements of a set that a pass with this `Step` sees.
  template <int Step>
  static constexpr i64 sample_size = (packets / (Step * crew) * crew +
                                      smaller<Index>(packets % (Step * crew), crew)) *
                                     (VECTOR / sets);

  __device__ Team(const DTYPE* x, i64 outer) : x_(x) {
    const auto block = static_cast<Index>(folded_block_index());
    const auto units = static_cast<Index>(outer * columns);
    unit_ = (block / SPLITS * (THREADS / width) + threadIdx.x / width) * LANES + threadIdx.x % LANES;
    // Spare threads repeat the last unit, as the shuffles and barriers need them.
    is_spare_ = unit_ >= units;
    unit_ = smaller(unit_, units - 1);
    split_ = block % SPLITS;
    member_ = split_ * MEMBERS + threadIdx.x % width / LANES;
    first_ = (unit_ / columns * SET_ROWS * columns + unit_ % columns) * run;
    if constexpr (SPLITS > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  __device__ bool is_spare() const { return is_spare_; }
  __device__ bool is_leader() const { return !is_spare_ && member_ == 0; }
  __device__ Index first_set() const { return unit_ * sets; }

  /// The index of an item's first element. A missing item repeats the last packet, which takes no branch.
  __device__ __forceinline__ Index place_of(Index item) const {
    Index packet = item * crew + member_;
    if (packets % crew != 0 || !Holds) packet = smaller(packet, packets - 1);
    return (first_ + (columns == 1 ? packet : packet / run * columns * run + packet % run)) * VECTOR;
  }

  __device__ __forceinline__ void fetch() {
    if constexpr (Holds) {
#pragma unroll
      for (Index item = 0; item < items; ++item) held_[item] = load_packet<VECTOR>(x_ + place_of(item));
    }
  }

  /// Calls `visit(item, values)` with every `Step`-th item, and `rest()` after every few.
  template <int Step = 1, class Visit, class Rest>
  __device__ __forceinline__ void for_each(Visit visit, Rest rest) const {
    constexpr Index turns = ceil_div(items, Step), rounds = Holds ? 1 : ceil_div(turns, 8);
    constexpr int batch = (turns + rounds - 1) / rounds;
#pragma unroll 1
    for (Index round = 0; round < rounds; ++round) {
      Packet<DTYPE, VECTOR> loaded[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i)
        loaded[i] = Holds ? held_[i * Step] : load_packet<VECTOR>(x_ + place_of((round * batch + i) * Step));
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const Index item = (round * batch + i) * Step;
        if ((item + 1) * crew <= packets || item * crew + member_ < packets) visit(item, widened(loaded[i]));
      }
      if (round % 8 == 7 || round == rounds - 1) rest();
    }
  }

  /// Gives every member the reductions of `term(element, set)`, which has `Terms` values: [Terms, sets].
  template <class Reduction, int Terms = 1, int Step = 1, class Term>
  __device__ __forceinline__ Values<Terms * sets> reduce(Term term) {
    // Adding in two stages keeps the rounding errors of a long sum small.
    const auto start = filled_with<Terms * sets>(Reduction::start());
    auto total = start, part = start;
    const auto add_packet = [&](Index /*item*/, const Values<VECTOR>& values) {
#pragma unroll
      for (int i = 0; i < VECTOR; ++i) {
        const int set = i / (VECTOR / sets);
        const Values<Terms> terms = term(values.at[i], set);
#pragma unroll
        for (int t = 0; t < Terms; ++t)
          part.at[t * sets + set] = Reduction::of(part.at[t * sets + set], terms.at[t]);
      }
    };
    for_each<Step>(add_packet, [&] {
#pragma unroll
      for (int i = 0; i < Terms * sets; ++i) total.at[i] = Reduction::of(total.at[i], part.at[i]);
      part = start;
    });
#pragma unroll
    for (int distance = LANES; distance < smaller(width, 32); distance *= 2) {
#pragma unroll
      for (float& value : total.at) value = Reduction::of(value, __shfl_xor_sync(~0U, value, distance));
    }
    if constexpr (width > 32) total = across_warps<Reduction, Term>(total);
    return total;
  }

 private:
  /// Each `Caller` has shared memory of its own, so a block may run one reduction ahead of another.
  template <class Reduction, class Caller, int Count>
  __device__ __forceinline__ Values<Count> across_warps(Values<Count> values) {
    __shared__ float of_warps[THREADS / 32][Count * LANES], of_blocks[SPLITS][Count * LANES];
    const unsigned lane = threadIdx.x % LANES;
    if (threadIdx.x % 32 < LANES) {
#pragma unroll
      for (int i = 0; i < Count; ++i) of_warps[threadIdx.x / 32][i * LANES + lane] = values.at[i];
    }
    __syncthreads();
    // A block's shared memory may be written only once that block has started.
    if constexpr (SPLITS > 1) {
      if (!has_met_) asm volatile("barrier.cluster.wait;" ::: "memory");
      has_met_ = true;
    }
    for (unsigned k = threadIdx.x; k < Count * LANES; k += THREADS) {
      float total = of_warps[0][k];
#pragma unroll
      for (int warp = 1; warp < THREADS / 32; ++warp) total = Reduction::of(total, of_warps[warp][k]);
#pragma unroll
      for (int block = 0; block < SPLITS; ++block) {
        float* slot = &of_blocks[split_][k];
        if constexpr (SPLITS > 1) asm("mapa.u64 %0, %0, %1;" : "+l"(slot) : "r"(block));
        *slot = total;
      }
    }
    if constexpr (SPLITS > 1) {
      asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
    } else {
      __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      values.at[i] = of_blocks[0][i * LANES + lane];
#pragma unroll
      for (int block = 1; block < SPLITS; ++block)
        values.at[i] = Reduction::of(values.at[i], of_blocks[block][i * LANES + lane]);
    }
    return values;
  }

  const DTYPE* x_;
  Index unit_, first_;
  unsigned split_, member_;
  bool is_spare_, has_met_ = false;
  Packet<DTYPE, VECTOR> held_[Holds ? items : 1];
};
