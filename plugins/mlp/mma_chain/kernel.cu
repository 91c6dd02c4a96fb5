// One launch for each layer, in mma.sync: for networks too wide or too deep to fuse.
#include "common/device/mma_product.cuh"
#include "mlp/chain.cuh"

template <int Inputs, int Outputs, class Out, Activation Kind>
__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    mlp_mma_chain(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
                  const Out* __restrict__ bias, Out* __restrict__ y) {
  compute_tile<MmaProduct, Inputs, Outputs, Kind>(batch, x, w, bias, y);
}
