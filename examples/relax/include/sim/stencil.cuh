#pragma once

#include <cmath>

#include "grid.cuh"

namespace sim {

__constant__ float taps[2 * kRadius + 1];

/// Moves a cell by `omega` of the way to the weighted sum of its neighbours.
__device__ inline float relaxed(const float* row, int column, float omega) {
  float sum = 0;
  for (int tap = -kRadius; tap <= kRadius; ++tap)
    sum = std::fma(taps[tap + kRadius], row[clamped(column + tap)], sum);
  return row[column] + omega * (sum - row[column]);
}

}  // namespace sim
