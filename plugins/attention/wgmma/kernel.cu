// Attention on Hopper. A block stays on its SM, and takes one tile of a head's queries after another. One
// thread loads them, and the keys and values, by TMA. Each of CONSUMERS warpgroups takes 64 queries through
// KEYS keys at a time, and their weights never leave its registers.
//
// The exponentials take as long as the products, so the two must overlap. SCHEDULE says how:
//   0  only as the warpgroups drift apart, which needs the fewest registers
//   1  a warpgroup also weighs one step's scores while it adds the values of the step before
//   2  the warpgroups also take turns to start their products
#include "attention/wgmma/products.cuh"
#include "common/device/hopper/roles.cuh"

constexpr int all_steps = ceil_div(MOST_KEYS, KEYS);

struct Tile {
  Sequence sequence;
  unsigned item, head;
  int first_token;

  __device__ int steps() const {
    if (all_steps == 1 || (!CAUSAL && !keys_vary)) return all_steps;
    return larger(ceil_div(sequence.end_of_keys(first_token + tile_rows - 1), KEYS), 1);
  }
  /// The last query stands in for those past it.
  __device__ Query query(int row) const {
    return {item, static_cast<int>(head), smaller(first_token + row, sequence.length() - 1),
            sequence.length()};
  }
};

/// Neighbouring blocks share a head's keys in L2. But causal tiles differ in length, so those go longest
/// first, and are dealt to the blocks back and forth.
template <class Visit>
__device__ __forceinline__ void for_each_tile(unsigned batch, const Sequence& sequence, Visit visit) {
  const unsigned heads = batch * HEADS, head_tiles = ceil_div(sequence.length(), tile_rows);
#pragma unroll 1
  for (unsigned round = 0;; ++round) {
    const unsigned index =
        round * gridDim.x + (CAUSAL && round % 2 == 1 ? gridDim.x - 1 - blockIdx.x : blockIdx.x);
    if (index >= heads * head_tiles) return;
    const bool by_length = CAUSAL && head_tiles > 1;
    const unsigned head = by_length ? index % heads : index / head_tiles;
    const unsigned tile = by_length ? head_tiles - 1 - index / heads : index % head_tiles;
    visit(Tile{sequence, head / HEADS, head % HEADS, static_cast<int>(tile * tile_rows)});
  }
}

template <class AnyRing>
__device__ __forceinline__ void load_head(const TensorMap& map, AnyRing ring,
                                          typename AnyRing::Position position, int item, int token,
                                          int head) {
  ring.claim(position);
#pragma unroll
  for (int panel = 0; panel < panels; ++panel)
    map.load<4>(ring.at(position) + panel * (ring.stage_bytes / panels),
                {panel * line_terms, head, token, item}, ring.full(position));
}

__device__ __forceinline__ void produce(unsigned batch, const Sequence& sequence, const TensorMap& q,
                                        const TensorMap& k, const TensorMap& v) {
  RingPosition<Q_STAGES> queries;
  RingPosition<STAGES> keys;
  for_each_tile(batch, sequence, [&](const Tile& tile) {
    load_head(q, Memory::queries(), queries, tile.item, tile.first_token, tile.head);
    queries.advance();
#pragma unroll 1
    for (int step = 0; step < tile.steps(); ++step, keys.advance()) {
      load_head(k, Memory::keys(), keys, tile.item, step * KEYS, first_k_head + tile.head / group);
      load_head(v, Memory::values(), keys, tile.item, step * KEYS, first_v_head + tile.head / group);
    }
  });
}

/// Each warpgroup waits at its own named barrier, which the one before it opens.
struct Turns {
  int own;

  __device__ void begin() const {
    if (own == CONSUMERS - 1) pass();
  }
  __device__ void wait() const {
    if constexpr (SCHEDULE == 2) wait_at_named_barrier<2 * warpgroup_threads>(1 + own);
  }
  __device__ void pass() const {
    if constexpr (SCHEDULE == 2)
      pass_named_barrier<2 * warpgroup_threads>(own == CONSUMERS - 1 ? 1 : 2 + own);
  }
  __device__ void end() const {
    if (own == 0) wait();
  }
};

class Consumer {
 public:
  __device__ explicit Consumer(int warp) : warp_(warp), turns_{warp / 4} { turns_.begin(); }
  __device__ ~Consumer() { turns_.end(); }

  __device__ __forceinline__ void attend(const Tile& tile, const MaskByte* mask, const Element* bias,
                                         Element* y) {
    const int first_row = 16 * warp_, row = first_row + lane_index() / 4, steps = tile.steps();
    Masking masking(tile.sequence, tile.query(row), tile.query(row + 8), tile.query(first_row).token, mask,
                    bias);
    Softmax softmax;
    Sums sums;
    Memory::queries().wait_until_full(queries_);
    if constexpr (SCHEDULE == 0) {
      run_in_order(masking, softmax, sums, steps);
    } else {
      run_ahead(masking, softmax, sums, steps);
    }
    queries_.advance();

    Element* const first = y + tile.query(first_row).in_y();
    store_strip(sums, softmax, Memory::staging() + first_row,
                tile.sequence.length() - tile.first_token - first_row,
                [&](int down) { return first + down * (HEADS * HEAD_SIZE); });
  }

 private:
  __device__ __forceinline__ void run_in_order(Masking& masking, Softmax& softmax, Sums& sums, int steps) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      Scores scores;
      Weights weights;
      start_scores(scores);
      weigh</*Pending=*/0>(scores, masking, softmax, step, steps);
      if (all_steps > 1) softmax.rescale(sums);  // The first product ignores what this gives.
      round_weights(weights, scores);
      start_values(sums, weights, /*adds=*/all_steps > 1 && step > 0);
      finish_values(sums, weights);
    }
  }

  __device__ __forceinline__ void run_ahead(Masking& masking, Softmax& softmax, Sums& sums, int steps) {
    Weights weights;
    {
      Scores scores;
      start_scores(scores);
      weigh</*Pending=*/0>(scores, masking, softmax, 0, steps);
      round_weights(weights, scores);
    }
#pragma unroll 1
    for (int step = 1; step < steps; ++step) {
      Scores scores;
      turns_.wait();
      start_scores(scores);
      start_values(sums, weights, /*adds=*/step > 1);
      turns_.pass();
      weigh</*Pending=*/1>(scores, masking, softmax, step, steps);
      pin(scores);
      // This wait is over at once. Its loop keeps ptxas from waiting for the values before the exponentials.
      Memory::values().wait_until_full(values_);
      finish_values(sums, weights);
      softmax.rescale(sums);
      round_weights(weights, scores);
    }
    start_values(sums, weights, /*adds=*/steps > 1);
    finish_values(sums, weights);
  }

  __device__ __forceinline__ void start_scores(Scores& scores) const {
    Memory::keys().wait_until_full(keys_);
    start_scoring(scores, Memory::queries().at(queries_) + warp_ / 4 * 64 * LINE_BYTES,
                  Memory::keys().at(keys_));
  }

  /// `Pending` products that started after the scores may run on.
  template <int Pending>
  __device__ __forceinline__ void weigh(Scores& scores, Masking& masking, Softmax& softmax, int step,
                                        int steps) {
    masking.fetch(step * KEYS);
    wait_for_wgmma_groups<Pending>();
    pin(scores);
    Memory::keys().release(keys_);
    keys_.advance();
    if (step == steps - 1) Memory::queries().release(queries_);
    masking.apply(scores, step * KEYS);
    softmax.weigh(scores);
  }

  __device__ __forceinline__ void start_values(Sums& sums, Weights& weights, bool adds) const {
    pin(weights);
    if constexpr (all_steps > 1) pin(sums);
    Memory::values().wait_until_full(values_);
    start_adding_values(sums, weights, Memory::values().at(values_), adds);
  }

  __device__ __forceinline__ void finish_values(Sums& sums, Weights& weights) {
    wait_for_wgmma_groups<0>();
    pin(sums);
    pin(weights);
    Memory::values().release(values_);
    values_.advance();
  }

  int warp_;
  Turns turns_;
  RingPosition<Q_STAGES> queries_;
  RingPosition<STAGES> keys_, values_;
};

__global__ void __launch_bounds__(THREADS, BLOCKS)
    attention_wgmma(i64 batch, int length, const __grid_constant__ TensorMap q,
                    const __grid_constant__ TensorMap k, const __grid_constant__ TensorMap v,
                    const MaskByte* mask, const Element* bias, Element* y) {
  const hopper::Roles<CONSUMERS, TRADED_REGISTERS, CONSUMERS == 2 ? 40 : 32> roles;
  if (roles.is_producer()) {
    q.prefetch();
    k.prefetch();
    v.prefetch();
  }
  if (roles.sets_up_barriers()) {
    Memory::queries().init(4 * CONSUMERS);
    Memory::keys().init(4 * CONSUMERS);
    Memory::values().init(4 * CONSUMERS);
    publish_barriers();
  }
  __syncthreads();
  wait_if_overlapping();

  const Sequence sequence{length};
  const auto load = [&] {
    if (roles.is_producer()) produce(batch, sequence, q, k, v);
  };
  roles.play(load, [&] {
    Consumer consumer(roles.warp);
    for_each_tile(batch, sequence, [&](const Tile& tile) { consumer.attend(tile, mask, bias, y); });
  });
}
