// The kernel of the wgmma families.
#pragma once

#define WGMMA_WIDTH PASS_N
#include "common/device/hopper/product.cuh"
#include "gemm/finish.cuh"

struct Gemm : hopper::ProductDefaults {
  using Element = DTYPE;
  using Out = OUT_DTYPE;
  using Finish = ::Finish;
  static constexpr int n = N, k = K, pitch = N, batch_count = BATCH_COUNT, pieces = PIECES;
  static constexpr bool a_is_k_major = A_IS_K_MAJOR, b_is_k_major = B_IS_K_MAJOR, preloads_b = PRELOADS_B;
  static constexpr bool prefetches_a = REPACKS_B && !REPACKS_A && A_IS_K_MAJOR;
};

DEFINE_TILING()
using Plan = hopper::Plan<Gemm, Tiling>;

/// Where TMA cannot address C, or the epilogue has no operand for it, another pointer to C takes the map's
/// place.
using MapOfC = Select<HAS_MAP_OF_C, TensorMap, Plan::Stored*>::Type;
using MapOfOperand = Select<HAS_MAP_OF_OPERAND, TensorMap, Plan::Stored*>::Type;

__global__ void __launch_bounds__(THREADS, 1)
    gemm_wgmma(i64 m, const __grid_constant__ TensorMap a, const __grid_constant__ TensorMap b,
               const DTYPE* plain_a, const DTYPE* plain_b, Finish finish, Plan::Stored* c,
               const __grid_constant__ MapOfC map_of_c, const __grid_constant__ MapOfOperand map_of_operand) {
  const auto factors = [=](i64 matrix, i64 row, i64 column, i64 k) {
    return float2{to_float(plain_a[matrix * m * K + (TRANSPOSE_A ? k * m + row : row * K + k)]),
                  to_float(plain_b[matrix * N * K + (TRANSPOSE_B ? column * K + k : k * N + column)])};
  };
  hopper::run_product<Plan>(
      m, a, b, plain_b, finish, c, map_of_c, [] {}, map_of_operand, factors);
}
