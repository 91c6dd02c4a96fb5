// A simulation's kernel, as it was written for nvcc: it smooths each row of a grid, in place.
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <type_traits>

#include "sim/stencil.cuh"

namespace sim {

/// A block keeps two copies of TILE rows in shared memory, and sweeps from one to the other.
template <class T, int TILE, int UNROLL>
__global__ void relax(int rows, int sweeps, float omega, T* __restrict__ grid) {
  static_assert(!std::is_integral_v<T>, "cells are real numbers");
  extern __shared__ float copies[];
  float* from = copies;
  float* to = copies + TILE * kWidth;
  const int first_row = blockIdx.x * TILE;
  const int cells = std::min(TILE, rows - first_row) * kWidth;
  T* tile = grid + row_start(first_row);

  for (int i = threadIdx.x; i < cells; i += blockDim.x) from[i] = tile[i];
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    __syncthreads();
#pragma unroll UNROLL
    for (int i = threadIdx.x; i < cells; i += blockDim.x)
      to[i] = relaxed(from + i / kWidth * kWidth, i % kWidth, omega);
    std::swap(from, to);
  }
  for (int i = threadIdx.x; i < cells; i += blockDim.x) tile[i] = from[i];
}

/// A block for each row, and a thread for each cell.
template <class T>
__global__ void relax_plain(int /*rows*/, int sweeps, float omega, T* grid) {
  __shared__ float row[kWidth];
  T& cell = grid[row_start(blockIdx.x) + threadIdx.x];
  float value = cell;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    row[threadIdx.x] = value;
    __syncthreads();
    value = relaxed(row, threadIdx.x, omega);
    __syncthreads();
  }
  cell = value;
}

/// How the simulation launches it today.
cudaError_t launch_relax(int rows, int sweeps, float omega, __half* grid, cudaStream_t stream) {
  relax<__half, 4, 1>
      <<<(rows + 3) / 4, 128, 2 * 4 * kWidth * sizeof(float), stream>>>(rows, sweeps, omega, grid);
  return cudaGetLastError();
}

}  // namespace sim
