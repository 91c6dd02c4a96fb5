// The second launch of a block with squeeze-and-excite. `ExciteLayout` sizes it.
//
// The first launch stores the hidden values as [image][slice][pixel][16]. The squeeze is linear up to its
// activation, so that launch also stores its sums in parts, as [image][SQUEEZE][SQUEEZE_PARTS]. A block here
// adds up those parts, works out the gates of its own channels, and projects.
#pragma once

#include "common/device/overlap.cuh"
#include "inverted_residual/gates.cuh"
#include "inverted_residual/projection.cuh"

constexpr int gate_threads = 32 * GATE_WARPS;

struct RunOutputs {
  int first;

  __device__ int operator()(int pixel) const { return first + pixel < image_pixels ? first + pixel : -1; }
};

/// Slices past the end are zeros.
__device__ __forceinline__ void copy_hidden_values(const DTYPE* image, int first_slice, int first_pixel) {
  for_each_in_block<STEPS * 2 * ROWS, gate_threads>([&](unsigned i) {
    const int step = i / (2 * ROWS), row = i / 2 % ROWS, half = i % 2, slice = first_slice + step;
    if (first_pixel + row >= image_pixels) return;
    copy_async<16>(
        shared_memory() + VALUES_AT + (2 * step + half) * RUN_BYTES + 16 * row,
        image + (smaller(slice, ALL_SLICES - 1) * image_pixels + first_pixel + row) * 16 + 8 * half,
        slice < ALL_SLICES);
  });
}

__global__ void __launch_bounds__(gate_threads, GATE_MIN_BLOCKS)
    inverted_residual_excite(const DTYPE* x, const DTYPE* hidden, const float* parts,
                             const DTYPE* squeeze_bias, const char* excitations, const char* projections,
                             const DTYPE* project_bias, DTYPE* y) {
  constexpr int runs = ceil_div(image_pixels, ROWS);
  const int rank = blockIdx.x % CLUSTER, column = blockIdx.x / CLUSTER % COLUMNS;
  const int first_pixel = blockIdx.x / CLUSTER / COLUMNS % runs * ROWS;
  const i64 image = blockIdx.x / CLUSTER / COLUMNS / runs;
  char* excite_weights = shared_memory() + EXCITE_AT;
  char* squeezed = shared_memory() + SQUEEZED_AT;
  char* gates = shared_memory() + GATES_AT;

  Projection<ROWS, GATE_WARPS, 2 * RUN_BYTES, RUN_BYTES, RunOutputs> projection(
      image, 16 * UNITS * column, {first_pixel}, projections + (column * CLUSTER + rank) * projection_bytes);
  copy_run<excite_bytes, gate_threads>(excite_weights, excitations + rank * excite_bytes);
  commit_copies();
  projection.copy_weights(project_bias);
  start_squeezed<gate_threads>(squeezed, squeeze_bias);
  __syncthreads();

  wait_for_previous_kernel();
  copy_hidden_values(hidden + image * ALL_SLICES * image_pixels * 16, rank * STEPS, first_pixel);
  commit_copies();
  projection.fetch(x);
  sum_rows<SQUEEZE, SQUEEZE_PARTS, gate_threads>(
      [&](int row, int part) { return parts[(image * SQUEEZE + row) * SQUEEZE_PARTS + part]; },
      [&](int row, float sum) { finish_squeezed(squeezed, row, sum); });
  wait_for_copies<1>();
  __syncthreads();

  find_gates<gate_threads>(gates, excite_weights, squeezed);
  wait_for_copies<0>();
  __syncthreads();

  projection.multiply</*Gated=*/true>(shared_memory() + VALUES_AT, gates);
  projection.finish(y);
}
