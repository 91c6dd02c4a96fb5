// Both layers in one launch, on Hopper. A warpgroup takes 64 rows through one chunk of hidden units at a
// time: it expands, activates, and adds the chunk's projection to its output sums. The first product leaves
// its sums in the registers just as the second needs them. One warpgroup's activations hide behind another's
// products.
#include "common/device/hopper/roles.cuh"
#include "common/device/overlap.cuh"
#include "linear_pair/streamed/output.cuh"

/// A block's tiles begin at this row and every `row_step()` after it. A cluster has only one.
__device__ __forceinline__ int first_row() {
  return blockIdx.x / CLUSTER * tile_rows;
}
__device__ __forceinline__ int row_step() {
  return gridDim.x / CLUSTER * tile_rows;
}

/// Keeps the compiler from moving the work on these words in between the products that read them.
__device__ __forceinline__ void pin_words(unsigned (&words)[4][4]) {
#pragma unroll
  for (int i = 0; i < 16; ++i) asm volatile("" : "+r"(words[i / 4][i % 4])::"memory");
}

/// The one thread that fills the rings.
class Producer {
 public:
  __device__ explicit Producer(const PackedPair* packed) : packed_(packed) {}

  __device__ __forceinline__ void run(const TensorMap& x, int batch) {
    x.prefetch();
    Memory::vectors_landed().arrive_expecting(sizeof(Vectors));
    load_bulk(Memory::at(VECTORS_AT), &packed_->vectors[cluster_rank()], sizeof(Vectors),
              Memory::vectors_landed());
    load_chunks(0, STAGES);
    wait_for_previous_kernel();
#pragma unroll 1
    for (int row = first_row(); row < batch; row += row_step()) {
      load_rows(x, row);
      if constexpr (!is_resident) load_chunks(row == first_row() ? STAGES : 0, CHUNKS);
    }
  }

 private:
  __device__ __forceinline__ void load_rows(const TensorMap& x, int row) {
    const auto ring = Memory::rows();
    ring.claim(tile_);
#pragma unroll
    for (int i = 0; i < CONSUMERS * x_panels; ++i)
      x.load<2>(ring.at(tile_) + i * x_panel_bytes, {i % x_panels * x_line_terms, row + i / x_panels * 64},
                ring.full(tile_));
    tile_.advance();
  }

  __device__ __forceinline__ void load_chunks(int first, int end) {
    const auto load = [&](auto ring, const DTYPE* weights) {
      ring.claim(chunk_);
      load_bulk(ring.at(chunk_), weights, ring.stage_bytes, ring.full(chunk_));
    };
#pragma unroll 1
    for (int chunk = first; chunk < end; ++chunk, chunk_.advance()) {
      load(Memory::expansions(), packed_->expansions[cluster_rank() * CHUNKS + chunk]);
      load(Memory::projections(), packed_->projections[cluster_rank() * CHUNKS + chunk]);
    }
  }

  const PackedPair* packed_;
  RingPosition<X_STAGES> tile_;
  RingPosition<STAGES> chunk_;
};

/// Each lane copies its own pieces of `skip`, SKIP_STAGES chunks ahead, so it needs no barrier to read them.
class SkipReader {
 public:
  __device__ SkipReader(const DTYPE* skip, int batch) : skip_(skip), batch_(batch) {
#pragma unroll
    for (int i = 0; HAS_SKIP && i < SKIP_STAGES; ++i) refill();
  }

  __device__ __forceinline__ void wait() const {
    wait_for_copies<SKIP_STAGES - 1>();
  }
  __device__ __forceinline__ Chunk read(int piece) const {
    return as<Chunk>(slot(piece));
  }

  /// Gives the stage that has been read to a later chunk.
  __device__ __forceinline__ void refill() {
    if (row_ < batch_) {
      const LanePieces<HIDDEN> pieces(row_, (cluster_rank() * CHUNKS + chunk_) * chunk_units, batch_);
#pragma unroll
      for (int piece = 0; piece < 4; ++piece)
        copy_async<16>(slot(piece), pieces.has(piece) ? pieces.in(skip_, piece) : skip_, pieces.has(piece));
      if (++chunk_ == CHUNKS) chunk_ = 0, row_ += row_step();
    }
    commit_copies();
    position_.advance();
  }

 private:
  __device__ char* slot(int piece) const {
    return shared_memory() + Memory::skips_at +
           16 * ((4 * position_.stage + piece) * CONSUMERS * warpgroup_threads + threadIdx.x);
  }

  const DTYPE* skip_;
  int batch_, row_ = first_row(), chunk_ = 0;
  RingPosition<SKIP_STAGES> position_;
};

/// The warpgroups start their products in turn. Left alone, they fall into step: they all multiply, and then
/// they all activate while the tensor cores idle.
class Turns {
 public:
  __device__ explicit Turns(int group) : group_(group) {
    if (group == CONSUMERS - 1) pass();
  }

  __device__ __forceinline__ void take() const {
    if constexpr (TURNS) wait_at_named_barrier<2 * warpgroup_threads>(1 + group_);
  }
  __device__ __forceinline__ void pass() const {
    if constexpr (TURNS) pass_named_barrier<2 * warpgroup_threads>(1 + (group_ + 1) % CONSUMERS);
  }

 private:
  int group_;
};

using HiddenSums = float[chunk_units / 2];

/// A warpgroup's 64 rows of x. If it HOLDS_X in registers, the products read half as much shared memory.
class TileOfX {
 public:
  static constexpr int steps = ceil_div(CHANNELS, 16);

  __device__ __forceinline__ TileOfX(RingPosition<X_STAGES> tile, int group)
      : first_(Memory::rows().at(tile) + group * expansion_bytes) {
    Memory::rows().wait_until_full(tile);
    if constexpr (HOLDS_X) {
      const int own = (threadIdx.x / 32 % 4 * 16 + lane_index() % 16) * X_LINE_BYTES + lane_index() / 16 * 16;
#pragma unroll
      for (int step = 0; step < steps; ++step)
        load_fragment(words_[step], swizzled<X_LINE_BYTES>(first_ + own + offset_of(step)));
      publish_shared_writes();  // TMA must not overtake these reads either.
      __syncwarp();
      Memory::rows().release(tile);
    }
  }

  __device__ __forceinline__ void multiply(HiddenSums& sums, int step, Descriptor weights, bool adds) const {
    const auto b = (weights + offset_of(step)).bits<X_LINE_BYTES>();
    if constexpr (HOLDS_X) start_wgmma<DTYPE>(sums, words_[step], b, adds);
    if constexpr (!HOLDS_X)
      start_wgmma<DTYPE, true, true>(
          sums, (k_major_descriptor(first_) + offset_of(step)).bits<X_LINE_BYTES>(), b, adds);
  }

 private:
  __device__ static constexpr int offset_of(int step) {
    return 16 * step / x_line_terms * x_panel_bytes + 16 * step % x_line_terms * 2;
  }

  SharedAddress first_;
  unsigned words_[steps][4];
};

class Consumer {
 public:
  __device__ Consumer(int group, const DTYPE* skip, DTYPE* h, int batch)
      : group_(group), batch_(batch), h_(h), turns_(group), skips_(skip, batch) {}

  /// It calls `near_end` once the registers of the hidden sums are free.
  template <class Callback>
  __device__ __forceinline__ void carry(int row, OutputSums& outputs, Callback near_end) {
    const TileOfX x(tile_, group_);
    HiddenSums sums;
    unsigned hidden[4][4];
    RingPosition<STAGES> previous;
    const auto activate = [&](int chunk) {
      wait_for_wgmma_groups<0>();  // The previous projection ends with the expansion.
      pin(sums);
      release(Memory::expansions(), chunk_);
      if (chunk > 0) release(Memory::projections(), previous);
      if (!HOLDS_X && chunk == CHUNKS - 1) Memory::rows().release(tile_);
      activate_chunk(hidden, sums, chunk, {row, (cluster_rank() * CHUNKS + chunk) * chunk_units, batch_});
      Memory::projections().wait_until_full(chunk_);
      previous = chunk_;
      chunk_.advance();
      if (is_resident) chunk_.parity = 0;
    };

    start_sums(sums, 0);
    Memory::expansions().wait_until_full(chunk_);
    in_turn([&] { expand(sums, x); });
#pragma unroll 1
    for (int chunk = 0; chunk + 1 < CHUNKS; ++chunk) {
      activate(chunk);
      if constexpr (CHAINS_PRODUCTS) start_sums(sums, chunk + 1);
      Memory::expansions().wait_until_full(chunk_);
      in_turn([&] {
        project(outputs, hidden, previous);
        if constexpr (!CHAINS_PRODUCTS) {  // The expansion needs the registers of `hidden`.
          end_wgmma_group();
          wait_for_wgmma_groups<0>();
          start_sums(sums, chunk + 1);
          begin_wgmma_group();
        }
        expand(sums, x);
      });
    }
    activate(CHUNKS - 1);
    near_end();
    in_turn([&] { project(outputs, hidden, previous); });
    wait_for_wgmma_groups<0>();
    pin(outputs);
    release(Memory::projections(), previous);
    tile_.advance();
  }

 private:
  template <class Weights>
  __device__ __forceinline__ static void release(Weights ring, RingPosition<STAGES> position) {
    if constexpr (!is_resident) ring.release(position);
  }

  /// It leaves the products running. They must need no wait, since the tensor cores would idle meanwhile.
  template <class Products>
  __device__ __forceinline__ void in_turn(Products start) const {
    turns_.take();
    begin_wgmma_group();
    start();
    end_wgmma_group();
    turns_.pass();
  }

  __device__ __forceinline__ static float bias_of(int chunk, int sum) {
    const auto packet =
        load_packet<4>(Memory::vectors().expand_biases[chunk][sum / (BIAS_FIRST ? 4 : 8)][lane_index() % 4]);
    return packet.at[BIAS_FIRST ? sum % 4 : sum / 4 % 2 * 2 + sum % 2];
  }

  __device__ __forceinline__ static void start_sums(HiddenSums& sums, int chunk) {
    if constexpr (BIAS_FIRST) {
#pragma unroll
      for (int i = 0; i < chunk_units / 2; ++i) sums[i] = bias_of(chunk, i);
      pin(sums);
    }
  }

  __device__ __forceinline__ void expand(HiddenSums& sums, const TileOfX& x) const {
    const Descriptor weights = k_major_descriptor(Memory::expansions().at(chunk_));
#pragma unroll
    for (int step = 0; step < TileOfX::steps; ++step)
      x.multiply(sums, step, weights, /*adds=*/BIAS_FIRST || step > 0);
  }

  __device__ __forceinline__ void activate_chunk(unsigned (&hidden)[4][4], const HiddenSums& sums, int chunk,
                                                 const LanePieces<HIDDEN>& pieces) {
    if constexpr (HAS_SKIP) skips_.wait();
#pragma unroll
    for (int piece = 0; piece < 4; ++piece) {
      const Chunk skips = HAS_SKIP ? skips_.read(piece) : Chunk{};
      const auto sum = [&](int i) {
        const int place = sum_of_piece(piece, i);
        const float biased = BIAS_FIRST ? sums[place] : sums[place] + bias_of(chunk, place);
        return HAS_SKIP ? biased + to_float(skips.at[i]) : biased;
      };
      Packet<unsigned, 4> words;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int word = sum_of_piece(piece, 2 * i) / 2;
        hidden[word / 4][word % 4] = words.at[i] =
            hidden_pair<Activation::ACTIVATION>(sum(2 * i), sum(2 * i + 1));
      }
      if constexpr (KEEPS_HIDDEN)
        store_global_packet_if(pieces.has(piece), pieces.in(h_, piece), same_bits<Chunk>(words));
    }
    pin_words(hidden);
    if constexpr (HAS_SKIP) skips_.refill();
  }

  __device__ __forceinline__ static void project(OutputSums& outputs, const unsigned (&hidden)[4][4],
                                                 RingPosition<STAGES> chunk) {
    const Descriptor weights = k_major_descriptor(Memory::projections().at(chunk));
#pragma unroll
    for (int step = 0; step < 4; ++step)
      start_wgmma<DTYPE>(outputs, hidden[step], (weights + 32 * step).bits(), /*adds=*/true);
  }

  int group_, batch_;
  DTYPE* h_;
  Turns turns_;
  SkipReader skips_;
  RingPosition<X_STAGES> tile_;
  RingPosition<STAGES> chunk_;
};

__global__ void __launch_bounds__(THREADS, 1)
    linear_pair_streamed(i64 rows, const __grid_constant__ TensorMap x, const PackedPair* packed,
                         const DTYPE* skip, const DTYPE* residual, DTYPE* y, DTYPE* h) {
  const int batch = static_cast<int>(rows);
  const hopper::Roles<CONSUMERS, TRADED_REGISTERS, CONSUMERS == 2 ? 40 : 32> roles;
  if (roles.sets_up_barriers()) {
    Memory::rows().init(4 * CONSUMERS);
    Memory::expansions().init(4 * CONSUMERS);
    Memory::projections().init(4 * CONSUMERS);
    Memory::vectors_landed().init(1);
    if constexpr (CLUSTER > 1) expect_parts();
    publish_barriers();
  }
  __syncthreads();

  const auto load = [&] {
    if (roles.is_producer()) Producer(packed).run(x, batch);
    __syncwarp();
    if constexpr (CLUSTER > 1) sync_cluster<CLUSTER>();
  };
  roles.play(load, [&] {
    Memory::vectors_landed().wait(0);
    wait_for_previous_kernel();
    Consumer consumer(roles.warp / 4, skip, h, batch);
#pragma unroll 1
    for (int row = first_row(); row < batch; row += row_step()) {
      const LanePieces<FILTERS> pieces(row, 0, batch);
      Residuals residuals(residual, pieces);
      residuals.prefetch();
      // Without the zeros, ptxas would keep the last tile's sums, whose registers the end of a tile needs.
      OutputSums outputs = {};
      pin(outputs);
      consumer.carry(row, outputs, [&] { residuals.start(); });
      store_outputs(outputs, pieces, residuals, y);
    }
  });
}
