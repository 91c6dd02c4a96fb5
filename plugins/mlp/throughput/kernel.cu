// The whole network in one launch of persistent blocks, for large batches on Hopper. Each of CONSUMERS
// warpgroups takes its own rows through every layer, so one's activations hide behind another's products.
#include "common/device/hopper/roles.cuh"
#include "mlp/throughput/consumer.cuh"

__device__ __forceinline__ void produce(const MapOfX& x, const char* packed, int batch) {
  Producer producer{x, packed};
#pragma unroll 1
  for (int row = blockIdx.x * tile_rows; row < batch; row += gridDim.x * tile_rows) producer.supply_tile(row);
}

__device__ __forceinline__ void consume(const DTYPE* x, OUT_DTYPE* y, const FinishOutput& finish, int batch,
                                        int warp) {
  // With no ring to keep a block's warpgroups in step, the last rows are spread over all blocks.
  const int group = warp / 4, stride = gridDim.x * tile_rows, into_slab = warp % 4 * 16;
  const int first = (has_ring ? blockIdx.x * CONSUMERS + group : group * gridDim.x + blockIdx.x) * group_rows;
  const int end = has_ring ? batch + group * group_rows : batch;
  Consumer consumer(x, y, finish, batch, warp, first + into_slab, stride);
#pragma unroll 1
  for (int row = first; row < end; row += stride) consumer.carry(row + into_slab);
}

__global__ void __launch_bounds__(THREADS, 1)
    mlp_throughput(i64 batch, const DTYPE* x, const __grid_constant__ MapOfX map_of_x, const char* packed,
                   OUT_DTYPE* y, FinishOutput finish) {
  const hopper::Roles<CONSUMERS, TRADES_REGISTERS ? CONSUMER_REGISTERS : 0, CONSUMERS == 3 ? 32 : 24> roles;
  if (X_BY_TMA && roles.is_producer()) map_of_x.prefetch();
  if (roles.sets_up_barriers()) {
    init_barriers();
    load_resident_layers(packed);
  }
  __syncthreads();
  wait_if_overlapping();

  const auto load = [&] {
    if (roles.is_producer()) produce(map_of_x, packed, static_cast<int>(batch));
  };
  roles.play<has_ring>(load, [&] { consume(x, y, finish, static_cast<int>(batch), roles.warp); });
}
