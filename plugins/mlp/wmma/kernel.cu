// The whole network in one launch, on tensor cores. A block carries BLOCK_M rows through every layer, and
// their hidden values never leave shared memory. Weights stream past them, BLOCK_N units at a time.
//
// The weights and biases are packed once, with every width padded to a multiple of BLOCK_K.
#include "common/device/wmma_product.cuh"
#include "mlp/fused.cuh"

__device__ constexpr int padded_width(int i) {
  return round_up(width(i), BLOCK_K);
}

// Where a layer starts in the packed buffers.
__device__ constexpr i64 weights_before(int layer) {
  return layer == 0 ? 0 : weights_before(layer - 1) + i64{padded_width(layer)} * padded_width(layer - 1);
}
__device__ constexpr int biases_before(int layer) {
  return layer == 0 ? 0 : biases_before(layer - 1) + padded_width(layer);
}

/// A layer's outputs, [BLOCK_M][HIDDEN_PITCH]. One buffer does if each layer has read all of it before it
/// writes.
__device__ __forceinline__ DTYPE* hidden_values(int layer) {
  return reinterpret_cast<DTYPE*>(shared_memory() + PRODUCT_BYTES) +
         layer % HIDDEN_BUFFERS * BLOCK_M * HIDDEN_PITCH;
}

/// Computes `Layer` from `inputs`, and then the layers after it. `y` starts at the block's first row.
template <int Layer, class Inputs>
__device__ __forceinline__ void run_from(const Inputs& inputs, const DTYPE* weights, const float* biases,
                                         OUT_DTYPE* y, i64 rows_left, FinishOutput finish) {
  constexpr bool last = Layer == LAYERS - 1;
  constexpr int depth = padded_width(Layer), units = last ? width(Layer + 1) : padded_width(Layer + 1);
  constexpr int tile_units = smaller(BLOCK_N, round_up(units, WARPS_N * WMMA_N));
  constexpr i64 first_weight = weights_before(Layer);
  constexpr int first_bias = biases_before(Layer);
  static_assert(last || units <= HIDDEN_PITCH, "a row of hidden values must fit its buffer");
  static_assert(last || Layer == 0 || HIDDEN_BUFFERS == 2 || units <= tile_units,
                "a layer would overwrite its inputs");

#pragma unroll 1
  for (int unit = 0; unit < units; unit += tile_units) {
    const MatrixOperand<DTYPE, tile_units, depth, true, VECTOR_B> tile(weights + first_weight, units, unit);
    const auto sums = BlockProduct::multiply<true>(inputs, tile);
    if constexpr (last) {
      const Destination<OUT_DTYPE> to{y + unit, units, rows_left, units - unit,
                                      i64{blockIdx.x} * BLOCK_M * units + unit};
      finish.bias = biases + first_bias;
      store_sums<widest_packet<OUT_DTYPE>(units)>(sums, finish, unit, to);
    } else {
      const Destination<DTYPE, false> to{hidden_values(Layer) + unit, HIDDEN_PITCH, BLOCK_M, units - unit};
      store_sums<4>(sums, FinishHidden(biases + first_bias), unit, to);
    }
    __syncthreads();  // The next product's slices take the place of these sums.
  }

  if constexpr (!last) {
    // A padding unit has zero weights on both sides, but an infinite input times a zero is a NaN.
    if constexpr (constexpr int real_units = width(Layer + 1), padding = units - real_units; padding > 0) {
      for (int i = threadIdx.x; i < BLOCK_M * padding; i += THREADS)
        hidden_values(Layer)[i / padding * HIDDEN_PITCH + real_units + i % padding] = from_float<DTYPE>(0.0f);
      __syncthreads();
    }
    const ResidentOperand<DTYPE, BLOCK_M, units, HIDDEN_PITCH> hidden{hidden_values(Layer)};
    run_from<Layer + 1>(hidden, weights, biases, y, rows_left, finish);
  }
}

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    mlp_wmma(i64 batch, Unaliased<const DTYPE> x, const DTYPE* __restrict__ weights,
             const float* __restrict__ biases, Unaliased<OUT_DTYPE> y, FinishOutput finish) {
  // All blocks reach each layer at about the same time, and would all wait for DRAM there.
  constexpr i64 weight_count = weights_before(LAYERS), bias_count = biases_before(LAYERS);
  const i64 thread = i64{blockIdx.x} * THREADS + threadIdx.x, threads = i64{gridDim.x} * THREADS;
  prefetch_weights(weights, weight_count * sizeof(DTYPE), thread, threads);
  if constexpr (HAS_BIAS) prefetch_weights(biases, bias_count * sizeof(float), thread, threads);
  wait_if_overlapping();

  constexpr int inputs = width(0), outputs = width(LAYERS);
  const i64 row = i64{blockIdx.x} * BLOCK_M;
  const MatrixOperand<DTYPE, BLOCK_M, inputs, true, VECTOR_A> rows(x, batch, row);
  run_from<0>(rows, weights, biases, y + row * outputs, batch - row, finish);
}

template <int Layer, class Bias>
__global__ void mlp_pack_layer(const DTYPE* __restrict__ w, const Bias* __restrict__ bias,
                               DTYPE* __restrict__ weights, float* __restrict__ biases) {
  constexpr int inputs = width(Layer), outputs = width(Layer + 1), pitch = padded_width(Layer);
  constexpr i64 begin = weights_before(Layer), end = weights_before(Layer + 1);
  constexpr int first_bias = biases_before(Layer);
  for_each_in_grid(end - begin, [&](i64 i) {
    const i64 unit = i / pitch, k = i % pitch;
    weights[begin + i] = unit < outputs && k < inputs ? w[unit * inputs + k] : from_float<DTYPE>(0.0f);
    if (k == 0) biases[first_bias + unit] = HAS_BIAS && unit < outputs ? to_float(bias[unit]) : 0.0f;
  });
}
