// Attention by mma.sync, for the families mma, decode and decode_cluster.
//
// A block takes a tile of the rows of one key head. A row is a token of one of the query heads in its group,
// so a single token of a decoder still fills part of a strip. ROW_WARPS warps share the rows, KEY_WARPS warps
// share the keys of each step, and SPLITS blocks share the steps.
#include "attention/mma/parts.cuh"
#include "common/device/blocks/warp.cuh"

constexpr int warp_rows = 16 * STRIPS, tile_rows = ROW_WARPS * warp_rows;
constexpr int used_rows = smaller(tile_rows, MOST_LENGTH* group);
constexpr int step_keys = KEY_WARPS * KEYS;

struct Stage {
  PaddedRow keys[step_keys], values[step_keys];
};

struct Shared {
  PaddedRow queries[tile_rows];
  union {
    Stage stages[STAGES];
    Part parts[MERGES ? KEY_WARPS * used_rows : 1];
  };
#if CLUSTERED
  Part inbox[ceil_div(used_rows, SPLITS)][SPLITS];
#endif
};
static_assert(sizeof(Shared) == SHARED_BYTES, "the host must count shared memory as the kernel does");

/// Heads are numbered through the whole batch.
__device__ __forceinline__ Query query_of(const Sequence& sequence, unsigned kv_head, unsigned row) {
  return {kv_head / KV_HEADS, static_cast<int>(kv_head % KV_HEADS * group + row % group),
          static_cast<int>(row / group), sequence.length()};
}

struct Tile {
  Sequence sequence;
  int head_rows = sequence.length() * group;
  unsigned tiles = ceil_div(head_rows, tile_rows);
  unsigned split = blockIdx.x % SPLITS, kv_head = blockIdx.x / SPLITS / tiles;
  /// The last rows come first, as they see the most keys.
  int first_row = (tiles - 1 - blockIdx.x / SPLITS % tiles) * tile_rows;

  __device__ unsigned item() const { return kv_head / KV_HEADS; }
  __device__ int rows() const { return smaller(head_rows - first_row, tile_rows); }
  /// For a row that exists.
  __device__ Query query_at(int row) const { return query_of(sequence, kv_head, first_row + row); }
  /// The head's last row stands in for those past it.
  __device__ Query query(int row) const {
    return query_of(sequence, kv_head, smaller(first_row + row, head_rows - 1));
  }

  /// The blocks share the keys that there are, however many a cache could hold.
  __device__ int split_steps() const {
    return keys_vary && SPLIT_STEPS > 1 ? ceil_div(sequence.keys(), step_keys * SPLITS) : SPLIT_STEPS;
  }
  __device__ int first_key() const { return split * split_steps() * step_keys; }
  __device__ int steps() const {
    const int keys = sequence.end_of_keys(query(tile_rows - 1).token) - first_key();
    return larger(smaller(ceil_div(keys, step_keys), split_steps()), 1);
  }

  /// The last block of the split has the fewest keys, so it stores the tokens that begin among its rows.
  __device__ __forceinline__ void append(const KeyRows& part) const {
    if (CACHE > 0 && split == SPLITS - 1)
      part.append<8>(ceil_div(first_row, group), ceil_div(first_row + rows(), group));
  }
};

/// A cache is seldom in L2, so the block asks for its first keys and values while it waits.
__device__ __forceinline__ void prefetch_cache(Tile tile, const int* past, const Element* k_cache,
                                               const Element* v_cache) {
  constexpr int most_keys = 256, line_elements = 128 / sizeof(Element);
  tile.sequence.guess_past(past, tile.item());
  const int keys =
      smaller(smaller(tile.split_steps() * step_keys, most_keys), tile.sequence.past - tile.first_key());
  const i64 first = (i64{tile.kv_head} * CACHE + tile.first_key()) * HEAD_SIZE;
  for (int at = threadIdx.x * line_elements; at < keys * HEAD_SIZE; at += THREADS * line_elements) {
    prefetch_to_l2(k_cache + first + at);
    prefetch_to_l2(v_cache + first + at);
  }
}

/// Starts to copy the first `rows`. The rest, and the padding of a head, are zeros. `place_of` gets a row as
/// the thread's first and a constant, which can then go into the instruction.
template <int Rows, class Place>
__device__ __forceinline__ void copy_rows(PaddedRow (&to)[Rows], int rows, Place place_of) {
  constexpr int pass_rows = THREADS / row_lanes;
  const int own_row = threadIdx.x % THREADS / row_lanes, column = threadIdx.x % row_lanes * 8;
  if (column >= DEPTH) return;
#pragma unroll
  for (int first = 0; first < Rows; first += pass_rows) {
    const int row = first + own_row;
    if (first + pass_rows <= Rows || row < Rows)
      copy_async<16>(to[row].at + column, place_of(own_row, first) + column,
                     row < rows && column < HEAD_SIZE);
  }
}

__device__ __forceinline__ void load_transposed(unsigned (&words)[4], const Element* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

/// Adds a product of 16 rows, 16 terms and 16 columns to the eight sums from `first`.
__device__ __forceinline__ void multiply_square(float* first, const unsigned (&a)[4],
                                                const unsigned (&b)[4]) {
  multiply_add<Element>(*reinterpret_cast<float(*)[4]>(first), a, {b[0], b[1]});
  multiply_add<Element>(*reinterpret_cast<float(*)[4]>(first + 4), a, {b[2], b[3]});
}

__device__ __forceinline__ void score(Scores (&scores)[STRIPS], const PaddedRow* queries,
                                      const PaddedRow* keys) {
  const int lane = lane_index();
#pragma unroll
  for (int term = 0; term < DEPTH; term += 16) {
    unsigned a[STRIPS][4], b[4];
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip)
      load_matrices(a[strip],
                    reinterpret_cast<const char*>(queries[16 * strip + lane % 16].at + term + lane / 16 * 8));
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
      load_matrices(b, reinterpret_cast<const char*>(keys[key + lane % 8 + lane / 16 * 8].at + term +
                                                     lane / 8 % 2 * 8));
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip) multiply_square(scores[strip] + key / 2, a[strip], b);
    }
  }
}

__device__ __forceinline__ void add_values(Sums (&sums)[STRIPS], const Weights (&weights)[STRIPS],
                                           const PaddedRow* values) {
  const int lane = lane_index();
#pragma unroll
  for (int key = 0; key < KEYS; key += 16) {
#pragma unroll
    for (int column = 0; column < DEPTH; column += 16) {
      unsigned b[4];
      load_transposed(b, values[key + lane % 16].at + column + lane / 16 * 8);
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip)
        multiply_square(sums[strip] + column / 2, weights[strip][key / 16], b);
    }
  }
}

/// One warp's rows.
struct Strips {
  Masking masking[STRIPS];
  Softmax softmax[STRIPS];
  Sums sums[STRIPS] = {};

  __device__ __forceinline__ void attend(const PaddedRow* queries, const PaddedRow* keys,
                                         const PaddedRow* values, int first_key) {
    Scores scores[STRIPS] = {};
    Weights weights[STRIPS];
    score(scores, queries, keys);
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) {
      masking[strip].apply(scores[strip], first_key);
      softmax[strip].weigh(scores[strip]);
      if constexpr (SPLIT_STEPS > 1) softmax[strip].rescale(sums[strip]);
      round_weights(weights[strip], scores[strip]);
    }
    add_values(sums, weights, values);
  }
};

/// Shares among the block's threads the pieces of so many rows.
template <class Visit>
__device__ __forceinline__ void for_each_piece(int rows, Visit visit) {
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < rows * row_pieces; i += THREADS)
    visit(i / row_pieces, i % row_pieces * 4);
}

#if CLUSTERED
/// The blocks own the rows in turn, and each sends its part of a row to the owner.
__device__ __forceinline__ void merge_block(const Tile& tile, Shared& shared, Element* y) {
  asm volatile("barrier.cluster.wait;" ::: "memory");  // All blocks have started.
  for_each_piece(tile.rows(), [&](int row, int column) {
    Part* slot = &shared.inbox[row / SPLITS][tile.split];
    asm("mapa.u64 %0, %0, %1;" : "+l"(slot) : "r"(row % SPLITS));
    merge<KEY_WARPS>(shared.parts + row, used_rows, column).store(slot);
  });
  asm volatile("barrier.cluster.arrive.release; barrier.cluster.wait.acquire;" ::: "memory");
  for_each_piece(ceil_div(tile.rows() - static_cast<int>(tile.split), SPLITS), [&](int own, int column) {
    merge<SPLITS>(shared.inbox[own], 1, column).finish(y + tile.query(own * SPLITS + tile.split).in_y());
  });
}
#else
__device__ __forceinline__ void merge_block(const Tile& tile, Shared& shared, Element* y) {
  for_each_piece(tile.rows(), [&](int row, int column) {
    merge<KEY_WARPS>(shared.parts + row, used_rows, column).finish(y + tile.query(row).in_y());
  });
}

/// Leaves the block's parts for `attention_merge`, as [key heads, head_rows, SPLITS].
__device__ __forceinline__ void merge_block(const Tile& tile, Shared& shared, Part* parts) {
  parts += (i64{tile.kv_head} * tile.head_rows + tile.first_row) * SPLITS + tile.split;
  for_each_piece(tile.rows(), [&](int row, int column) {
    merge<KEY_WARPS>(shared.parts + row, used_rows, column).store(parts + row * SPLITS);
  });
}
#endif

constexpr bool leaves_parts = SPLITS > 1 && !CLUSTERED;
using Output = Select<leaves_parts, Part, Element>::Type;

__global__ void __launch_bounds__(THREADS, RESIDENT)
    attention_mma(int length, const Element* q, const Element* k, const Element* v, const MaskByte* mask,
                  const Element* bias, const int* past, Element* k_cache, Element* v_cache, Output* output) {
  Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
  Tile tile{{length}};
  const int warp = uniform_warp_index();
  const int first_row = warp % ROW_WARPS * warp_rows, key_warp = KEY_WARPS > 1 ? warp / ROW_WARPS : 0;
#if CLUSTERED
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#endif
  if constexpr (CACHE > 0 && OVERLAP) prefetch_cache(tile, past, k_cache, v_cache);
  wait_if_overlapping();
  if constexpr (leaves_parts && !OVERLAP) let_next_kernel_start();

  copy_rows(shared.queries, tile.rows(),
            [&](int own, int more) { return q + tile.query_at(own + more).in_q(); });
  tile.sequence.read_past(past, tile.item());
  const Sequence& sequence = tile.sequence;
  const int steps = SPLIT_STEPS > 1 ? tile.steps() : 1;
  const KeyRows keys(sequence, k, first_k_head, k_cache, tile.item(), tile.kv_head % KV_HEADS),
      values(sequence, v, first_v_head, v_cache, tile.item(), tile.kv_head % KV_HEADS);
  const auto copy_step = [&](int step, Stage& stage) {
    const int first = tile.first_key() + step * step_keys;
    const auto copy = [&](auto& to, const KeyRows& from) {
      copy_rows(to, !keys_vary && MOST_KEYS % step_keys == 0 ? step_keys : sequence.keys() - first,
                [&](int own, int more) { return from.at(first + own, more); });
    };
    copy(stage.keys, keys);
    copy(stage.values, values);
  };
#pragma unroll 1
  for (int step = 0; step < STAGES; ++step) {
    if (step < steps) copy_step(step, shared.stages[step]);
    commit_copies();
  }
  tile.append(keys);
  tile.append(values);

  Strips strips;
#pragma unroll
  for (int strip = 0; strip < STRIPS; ++strip) {
    const int row = first_row + 16 * strip;
    strips.masking[strip] = {sequence,
                             tile.query(row + lane_index() / 4),
                             tile.query(row + lane_index() / 4 + 8),
                             tile.query(row).token,
                             mask,
                             bias};
  }
  const int end =
      first_row < tile.rows() ? sequence.end_of_keys(tile.query(first_row + warp_rows - 1).token) : 0;
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    Stage& stage = shared.stages[static_cast<unsigned>(step) % STAGES];
    const int first_key = tile.first_key() + step * step_keys + key_warp * KEYS;
    const bool has_work = first_key < end;
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) strips.masking[strip].fetch(has_work ? first_key : 0);
    wait_for_copies<STAGES - 1>();
    __syncthreads();
    if (has_work)
      strips.attend(shared.queries + first_row, stage.keys + key_warp * KEYS, stage.values + key_warp * KEYS,
                    first_key);
    if (STAGES < SPLIT_STEPS && step + STAGES < steps) {
      __syncthreads();
      copy_step(step + STAGES, stage);
    }
    commit_copies();
  }

#if MERGES
  __syncthreads();
#pragma unroll
  for (int strip = 0; strip < STRIPS; ++strip) {
    const int row = first_row + 16 * strip;
    store_parts(strips.sums[strip], strips.softmax[strip], shared.parts + key_warp * used_rows + row,
                tile.rows() - row);
  }
  __syncthreads();
  merge_block(tile, shared, output);
#else
#pragma unroll
  for (int strip = 0; strip < STRIPS; ++strip) {
    const int first = first_row + 16 * strip;
    store_strip(strips.sums[strip], strips.softmax[strip], shared.queries + first, tile.rows() - first,
                [&](int row) { return output + tile.query_at(first + row).in_y(); });
  }
#endif
}

#if SPLITS > 1 && !CLUSTERED
__global__ void __launch_bounds__(128) attention_merge(i64 batch, int length, const Part* parts, Element* y) {
  wait_for_previous_kernel();
  const Sequence sequence{length};
  const int head_rows = sequence.length() * group;
  const i64 piece = i64{blockIdx.x} * 128 + threadIdx.x, row = piece / row_pieces;
  if (row >= batch * KV_HEADS * head_rows) return;
  merge<SPLITS>(parts + row * SPLITS, 1, piece % row_pieces * 4)
      .finish(y + query_of(sequence, row / head_rows, row % head_rows).in_y());
}
#endif
