// The second launch of a split sum. It adds the parts in a fixed order, so every run gives the same bits.
#pragma once

#include "common/device/overlap.cuh"
#include "gemm/finish.cuh"

/// ADDERS lanes of a warp share a packet of C, so that few outputs still keep many loads in flight.
__global__ void __launch_bounds__(128) add_parts(i64 m, const float* parts, Finish finish, OUT_DTYPE* c) {
  constexpr int vector = widest_packet<float>(N), warp_packets = 32 / ADDERS;
  const int adder = threadIdx.x % 32 / warp_packets;
  const i64 count = BATCH_COUNT * m * N;
  const i64 first =
      ((blockIdx.x * 4LL + threadIdx.x / 32) * warp_packets + threadIdx.x % warp_packets) * vector;
  const bool is_inside = first < count;
  wait_for_previous_kernel();

  Packet<float, vector> loaded[ceil_div(PARTS, ADDERS)] = {};
#pragma unroll
  for (int i = 0; i < ceil_div(PARTS, ADDERS); ++i) {
    const int part = i * ADDERS + adder;
    if (is_inside && part < PARTS) loaded[i] = load_packet<vector>(parts + part * count + first);
  }
  OperandValues operands[vector];
  finish.load(operands, is_inside ? first : 0);
  const float scale = finish.scale();
  Packet<OUT_DTYPE, vector> result;
#pragma unroll
  for (int j = 0; j < vector; ++j) {
    const float offset = finish.offset(first % N + j);
    float sum = 0;
#pragma unroll
    for (const auto& packet : loaded) sum += packet.at[j];
#pragma unroll
    for (int distance = warp_packets; distance < 32; distance *= 2)
      sum += __shfl_xor_sync(~0U, sum, distance);
    result.at[j] = from_float<OUT_DTYPE>(finish(sum, offset, scale, operands[j]));
  }
  if (is_inside && adder == 0) store_global_packet(c + first, result);
}
