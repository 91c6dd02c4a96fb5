// The packed weights and the shared memory. `PairLayout` in family.cpp sizes them.
//
// A chunk is 64 hidden units. The columns of both products are packed in an order that gives each lane 8
// neighbouring units of every 32. A lane can then read and write its rows of global memory 16 bytes at a
// time.
#pragma once

#include "common/device/blocks/values.cuh"
#include "common/device/ring.cuh"
#include "common/device/wgmma.cuh"

constexpr int chunk_units = 64, all_chunks = CLUSTER * CHUNKS, tile_rows = 64 * CONSUMERS;
/// The rows of x and of the expansion are cut into lines of X_LINE_BYTES. 64 such lines make a panel.
constexpr int x_line_terms = X_LINE_BYTES / 2, x_panels = ceil_div(CHANNELS, x_line_terms);
constexpr int x_panel_bytes = 64 * X_LINE_BYTES;
constexpr int expansion_bytes = x_panels * x_panel_bytes, projection_bytes = COLUMNS * line_bytes;
/// Then the weights are loaded once, and serve every tile.
constexpr bool is_resident = STAGES == CHUNKS;

/// The unit whose sums a column of a product holds.
__device__ constexpr int unit_of_column(int column) {
  return column / 32 * 32 + column % 8 / 2 * 8 + column / 8 % 4 * 2 + column % 2;
}

/// Sums that start from their biases need those of both of a lane's rows.
constexpr int bias_packets = BIAS_FIRST ? 8 : 4;

/// What each block keeps of the vectors.
struct Vectors {
  float expand_biases[CHUNKS][bias_packets][4][4];  ///< In the order of the sums of each of a row's lanes.
  float project_bias[COLUMNS], scale[COLUMNS];
  float norm_scale[COLUMNS], norm_bias[COLUMNS];
};

/// The weights lie just as they will in shared memory.
struct PackedPair {
  DTYPE expansions[all_chunks][expansion_bytes / 2], projections[all_chunks][projection_bytes / 2];
  Vectors vectors[CLUSTER];
};
static_assert(sizeof(PackedPair) == PACKED_BYTES, "the host sizes the packed buffer");

__global__ void pack_pair(const DTYPE* expand_w, const DTYPE* expand_bias, const DTYPE* project_w,
                          const DTYPE* project_bias, const float* scale, const DTYPE* norm_scale,
                          const DTYPE* norm_bias, PackedPair* packed) {
  const DTYPE zero = from_float<DTYPE>(0);
  for_each_in_grid(all_chunks * expansion_bytes / 2, [&](int index) {
    const int chunk = index / (expansion_bytes / 2), i = index % (expansion_bytes / 2);
    const int unit = chunk * chunk_units + unit_of_column(i / x_line_terms % 64);
    const int term = i / (64 * x_line_terms) * x_line_terms + i % x_line_terms;
    packed->expansions[chunk][swizzled<X_LINE_BYTES>(2 * i) / 2] =
        unit < HIDDEN && term < CHANNELS ? expand_w[unit * CHANNELS + term] : zero;
  });
  for_each_in_grid(all_chunks * projection_bytes / 2, [&](int index) {
    const int chunk = index / (projection_bytes / 2), i = index % (projection_bytes / 2);
    const int filter = unit_of_column(i / chunk_units),
              unit = chunk * chunk_units + unit_of_column(i % chunk_units);
    packed->projections[chunk][swizzled<line_bytes>(2 * i) / 2] =
        filter < FILTERS && unit < HIDDEN ? project_w[filter * HIDDEN + unit] : zero;
  });
  for_each_in_grid(all_chunks * bias_packets * 16, [&](int i) {
    const int chunk = i / 16 / bias_packets, packet = i / 16 % bias_packets, lane = i / 4 % 4;
    const int eight = BIAS_FIRST ? packet : 2 * packet + i / 2 % 2;
    const int unit = chunk * chunk_units + unit_of_column(8 * eight + 2 * lane + i % 2);
    packed->vectors[chunk / CHUNKS].expand_biases[chunk % CHUNKS][packet][lane][i % 4] =
        unit < HIDDEN ? to_float(expand_bias[unit]) : 0.0f;
  });
  for_each_in_grid(CLUSTER * COLUMNS, [&](int i) {
    const int filter = i % COLUMNS;
    packed->vectors[i / COLUMNS].project_bias[filter] =
        filter < FILTERS ? to_float(project_bias[filter]) : 0.0f;
    packed->vectors[i / COLUMNS].scale[filter] = HAS_SCALE && filter < FILTERS ? scale[filter] : 1.0f;
    const bool is_normalised = HAS_NORM && filter < FILTERS;
    packed->vectors[i / COLUMNS].norm_scale[filter] = is_normalised ? to_float(norm_scale[filter]) : 0.0f;
    packed->vectors[i / COLUMNS].norm_bias[filter] = is_normalised ? to_float(norm_bias[filter]) : 0.0f;
  });
}

struct Memory {
  using Rows = Ring<X_STAGES, CONSUMERS * expansion_bytes>;
  using Expansions = Ring<STAGES, expansion_bytes>;
  using Projections = Ring<STAGES, projection_bytes>;

  static constexpr int expansions_at = Rows::bytes, projections_at = expansions_at + Expansions::bytes;
  static constexpr int skips_at = projections_at + Projections::bytes;
  static constexpr int barriers_at = VECTORS_AT + sizeof(Vectors), rings_at = barriers_at + 16;
  static_assert(skips_at + HAS_SKIP * SKIP_STAGES * tile_rows * line_bytes <= VECTORS_AT &&
                    rings_at + Rows::barrier_bytes + 2 * Expansions::barrier_bytes <= SHARED_BYTES,
                "the host sizes the shared memory");

  __device__ static SharedAddress at(int offset) { return shared_address(shared_memory()) + offset; }
  __device__ static Rows rows() { return {at(0), at(rings_at)}; }
  __device__ static Expansions expansions() {
    return {at(expansions_at), at(rings_at + Rows::barrier_bytes)};
  }
  __device__ static Projections projections() {
    return {at(projections_at), at(rings_at + Rows::barrier_bytes + Expansions::barrier_bytes)};
  }
  __device__ static const Vectors& vectors() { return as<Vectors>(shared_memory() + VECTORS_AT); }
  __device__ static Barrier vectors_landed() { return {at(barriers_at)}; }
  __device__ static Barrier parts_landed() { return {at(barriers_at + 8)}; }
};

__device__ __forceinline__ int cluster_rank() {
  return blockIdx.x % CLUSTER;
}

/// Where a lane's values lie in a matrix that is `Width` wide. A piece is 8 units of one of its two rows.
template <int Width>
struct LanePieces {
  int row, unit, batch;  ///< The first of each.

  __device__ LanePieces(int first_row, int first_unit, int rows)
      : row(first_row + threadIdx.x / 32 * 16 + lane_index() / 4),
        unit(first_unit + lane_index() % 4 * 8),
        batch(rows) {}

  __device__ bool has(int piece) const {
    return row + piece % 2 * 8 < batch &&
           (Width % (CLUSTER * chunk_units) == 0 || unit + piece / 2 * 32 < Width);
  }
  template <class Element>
  __device__ Element* in(Element* matrix, int piece) const {
    return as_base(matrix + (i64{row} * Width + unit)) + (piece % 2 * 8 * Width + piece / 2 * 32);
  }
};

/// The place among a lane's sums of the i-th unit of a piece.
__device__ constexpr int sum_of_piece(int piece, int i) {
  return piece / 2 * 16 + i / 2 * 4 + piece % 2 * 2 + i % 2;
}
