#pragma once

#include "common/device/numeric.cuh"

/// Two sums that one thread must finish together: those of the two linear layers, or of two columns that
/// turn together. The last pair stands in for those past it, and the last column for one past the end.
struct Pair {
  int first, second;

  __device__ explicit Pair(int index) {
    constexpr int half = HEAD_SIZE / 2;
    index = smaller(index, PAIRS - 1);
    first = GATED ? index : index / half * HEAD_SIZE + index % half;
    second = GATED ? index : smaller(first + half, FILTERS - 1);
  }
};

/// Where `cos` and `sin` have the angle of this output.
template <class Row>
__device__ __forceinline__ i64 angle_of(Row row, int column) {
  return i64{PERIOD > 0 ? row % larger(PERIOD, 1) : row} * ANGLES + column % ANGLES;
}
