// From the second layer's sums to y. The blocks of a cluster have different hidden units, so each has only a
// part of every sum. They own the pieces in turn, and an owner adds up the parts in the order of the blocks.
#pragma once

#include "common/device/blocks/statistics.cuh"
#include "linear_pair/streamed/layout.cuh"

using OutputSums = float[COLUMNS / 2];
constexpr int output_pieces = COLUMNS / 16, own_pieces = ceil_div(output_pieces, CLUSTER);
constexpr int part_bytes = 32 * CONSUMERS * warpgroup_threads;  ///< Of one piece, in all lanes.
static_assert(CLUSTER == 1 || own_pieces * CLUSTER * part_bytes <= VECTORS_AT,
              "the parts lie over the stages");

/// One thread calls this at the start.
__device__ __forceinline__ void expect_parts() {
  Memory::parts_landed().init(1);
  Memory::parts_landed().arrive_expecting((output_pieces + CLUSTER - 1 - cluster_rank()) / CLUSTER * CLUSTER *
                                          part_bytes);
}

__device__ __forceinline__ char* inbox(int own, int block, int half) {
  return shared_memory() + (own * CLUSTER + block) * part_bytes + half * (part_bytes / 2) + 16 * threadIdx.x;
}

__device__ __forceinline__ void exchange_parts(const OutputSums& sums) {
  sync_cluster<CLUSTER>();  // No block needs its stages any more.
#pragma unroll
  for (int piece = 0; piece < output_pieces; ++piece) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto sum = [&](int i) { return sums[sum_of_piece(piece, 4 * half + i)]; };
      Memory::parts_landed().send(piece % CLUSTER,
                                  shared_address(inbox(piece / CLUSTER, cluster_rank(), half)),
                                  float4{sum(0), sum(1), sum(2), sum(3)});
    }
  }
  Memory::parts_landed().wait</*FromCluster=*/true>(0);
}

__device__ __forceinline__ Packet<float, 8> whole_sums(const OutputSums& sums, int own) {
  Packet<float, 8> totals = {};
  if constexpr (CLUSTER == 1) {
#pragma unroll
    for (int i = 0; i < 8; ++i) totals.at[i] = sums[sum_of_piece(own, i)];
  } else {
#pragma unroll
    for (int part = 0; part < 2 * CLUSTER; ++part) {
      const auto four = as<Packet<float, 4>>(inbox(own, part / 2, part % 2));
#pragma unroll
      for (int i = 0; i < 4; ++i) totals.at[part % 2 * 4 + i] += four.at[i];
    }
  }
  return totals;
}

__device__ __forceinline__ int piece_of(int own) {
  return own * CLUSTER + cluster_rank();
}

/// Those of a lane's own pieces. A few at a time are on their way.
class Residuals {
 public:
  __device__ Residuals(const DTYPE* residual, const LanePieces<FILTERS>& pieces)
      : residual_(residual), pieces_(pieces) {}

  __device__ __forceinline__ void prefetch() const {
#pragma unroll
    for (int own = 0; HAS_RESIDUAL && own < own_pieces; ++own)
      if (pieces_.has(piece_of(own))) prefetch_to_l2(pieces_.in(residual_, piece_of(own)));
  }

  __device__ __forceinline__ void start() {
#pragma unroll
    for (int own = 0; own < ahead; ++own) load(own);
  }

  /// Each in turn.
  __device__ __forceinline__ Chunk take(int own) {
    const Chunk values = loaded_[own % ahead];
    if (own + ahead < own_pieces) load(own + ahead);
    return values;
  }

 private:
  static constexpr int ahead = smaller(own_pieces, CHAINS_PRODUCTS ? 8 : 4);

  __device__ __forceinline__ void load(int own) {
    if constexpr (HAS_RESIDUAL)
      loaded_[own % ahead] = same_bits<Chunk>(
          load_or_zero<16>(pieces_.in(residual_, piece_of(own)), pieces_.has(piece_of(own))));
  }

  const DTYPE* residual_;
  LanePieces<FILTERS> pieces_;
  Chunk loaded_[ahead];
};

/// Of one of a lane's two rows, which four lanes share. `values` has the pieces of both.
__device__ __forceinline__ Statistics statistics_of(const Chunk (&values)[own_pieces], int row) {
  float sum = 0, squares = 0;
#pragma unroll
  for (int piece = row; piece < own_pieces; piece += 2) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float value = to_float(values[piece].at[i]);
      sum += value;
      squares = fmaf(value, value, squares);
    }
  }
  return Statistics::of<FILTERS>(sum_over_lanes<4>(sum), sum_over_lanes<4>(squares));
}

/// The columns past the end are zeros.
__device__ __forceinline__ void store_normalised(const Chunk (&values)[own_pieces],
                                                 const LanePieces<FILTERS>& pieces, DTYPE* y) {
  static_assert(!HAS_NORM || CLUSTER == 1, "a norm needs whole rows");
  const Statistics rows[] = {statistics_of(values, 0), statistics_of(values, 1)};
#pragma unroll
  for (int piece = 0; piece < own_pieces; ++piece) {
    const auto scales = load_packet<8>(Memory::vectors().norm_scale + pieces.unit + piece / 2 * 32);
    const auto biases = load_packet<8>(Memory::vectors().norm_bias + pieces.unit + piece / 2 * 32);
    const auto output = [&](int i) {
      return fmaf(rows[piece % 2].normalised(to_float(values[piece].at[i])), scales.at[i], biases.at[i]);
    };
    Packet<unsigned, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) words.at[i] = rounded_pair(output(2 * i), output(2 * i + 1));
    store_global_packet_if(pieces.has(piece), pieces.in(y, piece), same_bits<Chunk>(words));
  }
}

__device__ __forceinline__ void store_outputs(const OutputSums& sums, const LanePieces<FILTERS>& pieces,
                                              Residuals& residuals, DTYPE* y) {
  if constexpr (CLUSTER > 1) exchange_parts(sums);

  Chunk values[own_pieces];
#pragma unroll
  for (int own = 0; own < own_pieces; ++own) {
    const int piece = piece_of(own), first = pieces.unit + piece / 2 * 32;
    if (output_pieces % CLUSTER != 0 && piece >= output_pieces) break;
    const Packet<float, 8> totals = whole_sums(sums, own);
    const Chunk added = residuals.take(own);
    const auto biases = load_packet<8>(Memory::vectors().project_bias + first);
    const auto scales = load_packet<8>(Memory::vectors().scale + first);
    const auto output = [&](int i) {
      const float scaled = (totals.at[i] + biases.at[i]) * (HAS_SCALE ? scales.at[i] : 1.0f);
      return HAS_RESIDUAL ? scaled + to_float(added.at[i]) : scaled;
    };
    Packet<unsigned, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      words.at[i] = hidden_pair<Activation::OUT_ACTIVATION>(output(2 * i), output(2 * i + 1));
    values[own] = same_bits<Chunk>(words);
    if constexpr (!HAS_NORM) store_global_packet_if(pieces.has(piece), pieces.in(y, piece), values[own]);
  }
  if constexpr (HAS_NORM) store_normalised(values, pieces, y);
}
