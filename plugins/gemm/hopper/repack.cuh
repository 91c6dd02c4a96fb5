// Copies the operands that TMA or wgmma cannot read as they are to workspaces, on every call. A B of weights
// is copied only once.
#pragma once

#include "common/device/hopper/repack.cuh"
#include "common/device/overlap.cuh"

using Repack = hopper::Repack<DTYPE, K, BATCH_COUNT>;
constexpr bool splits_b = is_same<DTYPE, f32>;

__global__ void __launch_bounds__(Repack::threads)
    repack_operands(i64 m, const DTYPE* a, const DTYPE* b, DTYPE* a_copy, DTYPE* b_copy) {
  const unsigned tiles_of_a = REPACKS_A ? Repack::count_tiles(m) : 0;
  wait_for_previous_kernel();
  if (REPACKS_A && blockIdx.x < tiles_of_a) {
    Repack::copy_tile<!TRANSPOSE_A>(blockIdx.x, m, a, a_copy);
  } else if (REPACKS_B) {
    Repack::copy_tile<TRANSPOSE_B, splits_b>(blockIdx.x - tiles_of_a, N, b, b_copy);
  }
}

#if PACKS_B
__global__ void __launch_bounds__(Repack::threads) pack_b(const DTYPE* b, DTYPE* b_copy) {
  Repack::copy_tile<TRANSPOSE_B, splits_b>(blockIdx.x, N, b, b_copy);
}
#endif
