// One launch for each layer, with tiles in shared memory and registers multiplied in f32.
#include "common/device/simt_product.cuh"
#include "mlp/chain.cuh"

template <int Inputs, int Outputs, class Out, Activation Kind>
__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    mlp_tiled(i64 batch, const DTYPE* __restrict__ x, const DTYPE* __restrict__ w,
              const Out* __restrict__ bias, Out* __restrict__ y) {
  compute_tile<SimtProduct, Inputs, Outputs, Kind>(batch, x, w, bias, y);
}
