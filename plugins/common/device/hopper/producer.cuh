// The threads that keep the ring full.
#pragma once

#include "common/device/hopper/schedule.cuh"

namespace hopper {

enum class Loads { a, b, both };

template <class P>
struct Producer {
  using SliceA = typename P::SliceA;
  using SliceB = typename P::SliceB;
  using Stages = typename P::Stages;
  using Position = typename Stages::Position;
  static constexpr int preloaded_steps = P::preloads_b ? smaller(P::stages, P::steps) : 0;

  const TensorMap &a, &b;
  Stages ring;
  Schedule<P> schedule;

  /// Starts the ring's first lap with B. It never blocks, however long the previous kernel takes.
  __device__ __forceinline__ void preload(Tile tile) const {
    Position position;
#pragma unroll 1
    for (int step = 0; step < preloaded_steps; ++step, position.advance())
      fill<Loads::b>(position, tile, step);
  }

  __device__ __forceinline__ void prefetch_a(Tile tile) const {
    static_assert(P::a_is_k_major && P::axes_of_a == 3 && !P::b_is_sliced,
                  "a box is a run of one matrix's rows");
    const int row = tile.row + schedule.in_n * (P::block_m / P::cluster_n);
#pragma unroll 1
    for (int slice = 0; slice < smaller(P::stages, P::steps) * P::stage_slices; ++slice)
      a.prefetch({tile.term + slice * SliceA::terms, row, tile.matrix});
  }

  /// Loads all that `preload` has not.
  template <Loads What, class Callback>
  __device__ __forceinline__ void run(Tile tile, Callback after_loads) const {
    constexpr int done = What == Loads::b ? preloaded_steps : 0;
    Position position;
    position.skip(done);
    for (unsigned turn = 0; schedule.has(turn); tile = schedule.tile(++turn)) {
#pragma unroll 1
      for (int step = turn == 0 ? done : 0; step < P::steps; ++step, position.advance())
        fill<What>(position, tile, step);
    }
    if (What == Loads::a) return;
    after_loads();
    if (P::team_size > 1) ring.drain(position);
  }

 private:
  /// The thread that loads B announces the bytes of both.
  template <Loads What>
  __device__ __forceinline__ void fill(Position position, Tile tile, int step) const {
    if constexpr (What == Loads::a) {
      ring.wait_until_empty(position);
    } else {
      ring.claim(position);
    }
#pragma unroll
    for (int slice = 0; slice < P::stage_slices; ++slice) {
      const int term = tile.term + step * Schedule<P>::step_stride + slice * SliceA::terms;
      const SharedAddress to = ring.at(position) + slice * P::slice_bytes;
      if (What != Loads::b)
        SliceA{to}.template load<P::axes_of_a, false>(a, tile.matrix, tile.row, term, ring.full(position),
                                                      schedule.sharing_a());
#pragma unroll
      for (int line = 0; line < (What == Loads::a ? 0 : P::lines_of_b); ++line)
        load_b(to + SliceA::bytes + line * SliceB::bytes, tile, P::lines_of_b * term + line * SliceB::terms,
               ring.full(position));
    }
  }

  __device__ __forceinline__ void load_b(SharedAddress to, Tile tile, int term, Barrier landed) const {
    SliceB{to}.template load<3, P::evicts_b>(b, P::b_is_sliced ? term / SliceB::terms : tile.matrix,
                                             tile.column, P::b_is_sliced ? 0 : term, landed,
                                             schedule.sharing_b());
  }
};

/// TMA must first fetch its tensor map. Until then these requests for the tile's first `prefetch` slices of B
/// keep memory busy.
template <class P>
__device__ __forceinline__ void prefetch_b(const typename P::Element* b, Tile tile, int thread,
                                           int threads) requires(!P::b_is_sliced) {
  using SliceB = typename P::SliceB;
  constexpr int slices = larger(P::prefetch, 1), rows = P::b_is_k_major ? P::block_n : slices * SliceB::terms,
                lines = P::b_is_k_major ? slices : ceil_div(P::block_n, 64);
  constexpr int height = P::b_is_k_major ? P::n : P::k, width = P::b_is_k_major ? P::k : P::n;
  for (int i = thread; i < rows * lines; i += threads) {
    const int row = (P::b_is_k_major ? tile.column : tile.term) + i / lines;
    const int at = (P::b_is_k_major ? tile.term : tile.column) + i % lines * SliceB::terms;
    if (row < height && at < width) prefetch_to_l2(b + (i64{tile.matrix} * height + row) * width + at);
  }
}

/// The same for a sliced B.
template <class P>
__device__ __forceinline__ void prefetch_b(const typename P::Element* b, Tile tile, int thread,
                                           int threads) requires(P::b_is_sliced) {
  constexpr int terms = P::SliceB::terms, stage_slices = P::stage_slices;
  for (int i = thread; i < P::prefetch * P::block_n; i += threads) {
    const int slice = i / P::block_n, row = tile.column + i % P::block_n;
    const int term =
        tile.term + slice / stage_slices * Schedule<P>::step_stride + slice % stage_slices * terms;
    if (row < P::n && term < P::k) prefetch_to_l2(b + i64{term} * P::n + i64{row} * terms);
  }
}

}  // namespace hopper
