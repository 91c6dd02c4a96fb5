// The second launch of a block with squeeze-and-excite. `ExciteLayout` sizes it.
//
// The first launch stores the hidden values as [image][slice][pixel][16]. The squeeze is linear up to its
// activation, so that launch also stores its sums in parts, as [image][SQUEEZE][SQUEEZE_PARTS]. A block here
// adds up those parts, works out the gates of its own channels, and projects RUNS runs of ROWS pixels.
#pragma once

#include "common/device/blocks/gates.cuh"
#include "common/device/overlap.cuh"
#include "inverted_residual/projection.cuh"

constexpr int gate_threads = 32 * GATE_WARPS;

struct RunOutputs {
  int first;

  __device__ int operator()(int pixel) const { return first + pixel < image_pixels ? first + pixel : -1; }
};

static_assert(RUNS == 1 || CLUSTER == 1, "a cluster's inbox lies over its weights");

/// One run is on its way while another is projected.
__device__ __forceinline__ char* stage_of(int run) {
  return shared_memory() + VALUES_AT + run % 2 * (2 * STEPS * RUN_BYTES);
}

/// A thread keeps to its pixels in every slice. Slices past the end are zeros.
__device__ __forceinline__ void copy_run_of_values(char* stage, const DTYPE* image, int first_slice,
                                                   int first_pixel) {
  constexpr int lanes = smaller(2 * ROWS, gate_threads), slices_at_once = gate_threads / lanes;
  const int own_slice = threadIdx.x / lanes;
  if (own_slice >= slices_at_once) return;
#pragma unroll
  for (int first = 0; first < 2 * ROWS; first += lanes) {
    const int i = first + threadIdx.x % lanes;
    if (i >= 2 * smaller(ROWS, image_pixels - first_pixel)) break;
    char* to = as_shared_base(stage + (2 * own_slice + i % 2) * RUN_BYTES + i / 2 * 16);
    const DTYPE* from =
        as_base(image + ((first_slice + own_slice) * image_pixels + first_pixel) * 16 + 8 * i);
#pragma unroll 12
    for (int step = 0; step < STEPS; step += slices_at_once) {
      if (STEPS % slices_at_once != 0 && step + own_slice >= STEPS) break;
      const bool exists = CLUSTER * STEPS == ALL_SLICES || first_slice + own_slice + step < ALL_SLICES;
      copy_async<16>(to + 2 * step * RUN_BYTES, exists ? from + step * image_pixels * 16 : image, exists);
    }
  }
}

__global__ void __launch_bounds__(gate_threads, GATE_MIN_BLOCKS)
    inverted_residual_excite(const DTYPE* x, const DTYPE* hidden, const float* parts,
                             const DTYPE* squeeze_bias, const char* excitations, const char* projections,
                             const DTYPE* project_bias, DTYPE* y) {
  constexpr int image_blocks = ceil_div(image_pixels, RUNS * ROWS);
  const int rank = blockIdx.x % CLUSTER, column = blockIdx.x / CLUSTER % COLUMNS;
  const int first_pixel = blockIdx.x / CLUSTER / COLUMNS % image_blocks * (RUNS * ROWS);
  const i64 image = blockIdx.x / CLUSTER / COLUMNS / image_blocks;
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
  const auto copy_values = [&](int run) {
    if (run < RUNS)
      copy_run_of_values(stage_of(run), hidden + image * ALL_SLICES * image_pixels * 16, rank * STEPS,
                         first_pixel + run * ROWS);
    commit_copies();
  };
  copy_values(0);
  copy_values(1);
  projection.fetch(x);
  sum_rows<SQUEEZE, SQUEEZE_PARTS, gate_threads>(
      [&](int row, int part) { return parts[(image * SQUEEZE + row) * SQUEEZE_PARTS + part]; },
      [&](int row, float sum) { finish_squeezed(squeezed, row, sum); });
  wait_for_copies<2>();
  __syncthreads();

  find_gates<gate_threads>(gates, excite_weights, squeezed);
#pragma unroll 1
  for (int run = 1;; ++run) {
    wait_for_copies<1>();
    __syncthreads();
    projection.multiply</*Gated=*/true>(stage_of(run - 1), gates);
    const bool is_last = RUNS == 1 || run == RUNS || first_pixel + run * ROWS >= image_pixels;
    if (!is_last) {
      __syncthreads();
      copy_values(run + 1);
    }
    projection.finish(y);
    if (is_last) break;
    projection.move_to({first_pixel + run * ROWS});
    projection.fetch(x);
  }
}
