// Warps or blocks that share a query's keys each give a part of its result. They merge in a fixed order.
#pragma once

#include "attention/softmax.cuh"

/// The sums and the total are of weights relative to `largest`.
struct alignas(16) Part {
  float sums[HEAD_SIZE];
  float largest, total;
};

/// A thread merges four columns of a row.
constexpr int row_pieces = HEAD_SIZE / 4;

struct Piece {
  int column;
  Packet<float, 4> sums;
  float largest, total;

  __device__ __forceinline__ void store(Part* part) const {
    store_packet(part->sums + column, sums);
    if (column == 0) part->largest = largest, part->total = total;
  }

  __device__ __forceinline__ void finish(Element* row) const {
    const float share = share_of(total);
    Packet<Element, 4> outputs;
#pragma unroll
    for (int i = 0; i < 4; ++i) outputs.at[i] = from_float<Element>(sums.at[i] * share);
    store_global_packet(row + column, outputs);
  }
};

template <int Count>
__device__ __forceinline__ Piece merge(const Part* parts, int stride, int column) {
  Piece merged = {column, {}, minus_infinity(), 0};
#pragma unroll
  for (int i = 0; i < Count; ++i) merged.largest = fmaxf(merged.largest, parts[i * stride].largest);
#pragma unroll
  for (int i = 0; i < Count; ++i) {
    const Part& part = parts[i * stride];
    const float weight = weight_of(part.largest, shift_for(merged.largest));
    const auto sums = load_packet<4>(part.sums + column);
    merged.total += weight * part.total;
#pragma unroll
    for (int j = 0; j < 4; ++j) merged.sums.at[j] += weight * sums.at[j];
  }
  return merged;
}

/// Writes a part for each of the first `rows` of a strip.
__device__ __forceinline__ void store_parts(const Sums& sums, const Softmax& softmax, Part* parts, int rows) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float total = softmax.total(half);
    const int row = lane_index() / 4 + 8 * half;
    if (row >= rows) continue;
#pragma unroll
    for (int i = 2 * half; i < HEAD_SIZE / 2; i += 4)
      store_packet<float, 2>(parts[row].sums + lane_column() + column_of(i), {sums[i], sums[i + 1]});
    if (lane_column() == 0) parts[row].largest = softmax.largest[half], parts[row].total = total;
  }
}
