// A narrow network in one launch, on mma.sync. A warp carries STRIPS strips of 16 rows through every layer in
// its registers, and reads the weights through L1. So it needs no shared memory and no barrier.
//
// The units and terms of a layer come in sets of 16. Of each set, a lane holds the four from 4 * (lane % 4)
// on, whether as sums or as factors. The weights are packed to match.
#include "common/device/mma.cuh"
#include "mlp/fused.cuh"

using Fragment = unsigned[4];

__device__ constexpr int sets(int i) {
  return ceil_div(width(i), 16);
}

/// In packets of 16 bytes. A layer has weights as [set of terms][set of units][lane], and then f32 biases.
__device__ constexpr int weight_packets(int layer) {
  return 32 * sets(layer) * sets(layer + 1);
}
__device__ constexpr int packets_before(int layer) {
  return layer == 0 ? 0 : packets_before(layer - 1) + weight_packets(layer - 1) + 4 * sets(layer);
}

template <int Layer, class Bias>
__global__ void pack_layer(const DTYPE* __restrict__ w, const Bias* __restrict__ bias,
                           uint4* __restrict__ packed) {
  constexpr int first = packets_before(Layer), count = weight_packets(Layer), unit_sets = sets(Layer + 1);
  const PaddedLayer<Layer, Bias> layer{w, bias};
  for_each_in_grid(8 * count, [&](int i) {
    const int lane = i / 8 % 32, column = lane / 4, half = i / 4 % 2;
    const int unit = i / 256 % unit_sets * 16 + column / 2 * 4 + half * 2 + column % 2;
    const int term = i / 256 / unit_sets * 16 + lane % 4 * 4 + i % 4;
    reinterpret_cast<DTYPE*>(packed + first)[i] = layer.weight(unit, term);
    if (term == 0) reinterpret_cast<float*>(packed + first + count)[unit] = layer.bias(unit);
  });
}

/// A warp's sums of one layer.
template <int Layer>
class LayerSums {
  static constexpr int units = width(Layer + 1), unit_sets = sets(Layer + 1), first = packets_before(Layer);

 public:
  /// They begin at their biases.
  __device__ __forceinline__ explicit LayerSums(const uint4* packed)
      : weights_(packed + first + threadIdx.x % 32) {
    constexpr int biases = first + weight_packets(Layer);
#pragma unroll
    for (int set = 0; set < unit_sets; ++set) {
      const auto four = same_bits<Packet<float, 4>>(
          HAS_BIAS ? __ldg(packed + biases + 4 * set + threadIdx.x % 4) : uint4{});
#pragma unroll
      for (int i = 0; i < 8 * STRIPS; ++i) at(i / 8, i / 4 % 2, set, i % 4) = four.at[i % 4];
    }
  }

  /// The i-th of this lane's four units of a set, in its upper or lower row of a strip.
  __device__ __forceinline__ float& at(int strip, int lower, int set, int i) {
    return sums_[strip][set][i / 2][2 * lower + i % 2];
  }

  __device__ __forceinline__ void add(int term_set, const Fragment (&inputs)[STRIPS]) {
#pragma unroll
    for (int set = 0; set < unit_sets; ++set) {
      const uint4 words = __ldg(weights_ + 32 * (term_set * unit_sets + set));
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip) {
        multiply_add<DTYPE>(sums_[strip][set][0], inputs[strip], {words.x, words.y});
        multiply_add<DTYPE>(sums_[strip][set][1], inputs[strip], {words.z, words.w});
      }
    }
  }

  /// Makes the next layer's factors from one set.
  __device__ __forceinline__ void activate(int set, Fragment (&hidden)[STRIPS]) {
#pragma unroll
    for (int i = 0; i < 4 * STRIPS; ++i) {
      const int strip = i / 4, lower = i % 2, pair = i / 2 % 2 * 2;
      unsigned word = activated_pair(at(strip, lower, set, pair), at(strip, lower, set, pair + 1));
      const int real_units = units - 16 * set - pair - static_cast<int>(threadIdx.x % 4) * 4;
      if (16 * set + 16 > units) word &= real_units > 1 ? ~0U : real_units > 0 ? 0xFFFFU : 0;
      hidden[strip][i % 4] = word;
    }
  }

 private:
  const uint4* weights_;
  float sums_[STRIPS][unit_sets][2][4];
};

/// A lane's rows are 8 apart, from `first` on.
struct Rows {
  int first, batch;

  __device__ int at(int strip, int lower) const { return first + 16 * strip + 8 * lower; }
};

/// Rows past the end repeat the last, and their outputs are dropped.
__device__ __forceinline__ void load_inputs(Fragment (&inputs)[STRIPS], const DTYPE* x, Rows rows, int set) {
  constexpr int terms = width(0), vector = widest_packet<DTYPE>(terms, 4);
  const int term = 16 * set + threadIdx.x % 4 * 4;
#pragma unroll
  for (int i = 0; i < 2 * STRIPS; ++i) {
    const DTYPE* const from = x + i64{smaller(rows.at(i / 2, i % 2), rows.batch - 1)} * terms + term;
    Packet<Packet<DTYPE, vector>, 4 / vector> four = {};
#pragma unroll
    for (int j = 0; j < 4; j += vector) {
      if (terms % 16 == 0 || term + j < terms) four.at[j / vector] = load_packet<vector>(from + j);
    }
    const auto words = same_bits<uint2>(four);
    inputs[i / 2][i % 2] = words.x;
    inputs[i / 2][i % 2 + 2] = words.y;
  }
}

__device__ __forceinline__ void store_outputs(LayerSums<last_layer>& sums, OUT_DTYPE* y, Rows rows,
                                              FinishOutput finish) {
  constexpr int units = width(LAYERS), unit_sets = sets(LAYERS), vector = widest_packet<OUT_DTYPE>(units, 4);
#pragma unroll
  for (int i = 0; i < 2 * STRIPS; ++i) {
    const int row = rows.at(i / 2, i % 2);
#pragma unroll
    for (int own = 0; own < 4 * unit_sets; own += vector) {
      const int unit = own / 4 * 16 + threadIdx.x % 4 * 4 + own % 4;
      if (row >= rows.batch || unit >= units) continue;
      const i64 output = i64{row} * units + unit;
      OperandValues operands[vector];
      finish.load(operands, output);
      Packet<OUT_DTYPE, vector> outputs;
#pragma unroll
      for (int j = 0; j < vector; ++j)
        outputs.at[j] =
            from_float<OUT_DTYPE>(finish(sums.at(i / 2, i % 2, own / 4, own % 4 + j), operands[j]));
      store_global_packet(y + output, outputs);
    }
  }
}

/// Takes the finished `sums` of `Layer` through the layers after it.
template <int Layer>
__device__ __forceinline__ void run_after(LayerSums<Layer>& sums, const uint4* packed, OUT_DTYPE* y,
                                          Rows rows, FinishOutput finish) {
  if constexpr (Layer == last_layer) {
    store_outputs(sums, y, rows, finish);
  } else {
    constexpr int hidden_sets = sets(Layer + 1);
    Fragment hidden[hidden_sets][STRIPS];
#pragma unroll
    for (int set = 0; set < hidden_sets; ++set) sums.activate(set, hidden[set]);
    LayerSums<Layer + 1> next(packed);
#pragma unroll
    for (int set = 0; set < hidden_sets; ++set) next.add(set, hidden[set]);
    run_after(next, packed, y, rows, finish);
  }
}

__global__ void __launch_bounds__(THREADS, MIN_BLOCKS)
    mlp_mma(i64 batch, Unaliased<const DTYPE> x, const uint4* __restrict__ packed, Unaliased<OUT_DTYPE> y,
            FinishOutput finish) {
  // All blocks reach each layer at about the same time, and would all wait for DRAM there.
  constexpr i64 packed_bytes = 16 * packets_before(LAYERS);
  prefetch_weights(packed, packed_bytes, i64{blockIdx.x} * THREADS + threadIdx.x, i64{gridDim.x} * THREADS);
  wait_if_overlapping();

  const int warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
  const Rows rows{warp * 16 * STRIPS + static_cast<int>(threadIdx.x % 32 / 4), static_cast<int>(batch)};
  LayerSums<0> sums(packed);
  constexpr int term_sets = sets(0), unroll = term_sets <= 8 ? term_sets : 4;
#pragma unroll unroll
  for (int set = 0; set < term_sets; ++set) {
    Fragment inputs[STRIPS];
    load_inputs(inputs, x, rows, set);
    sums.add(set, inputs);
  }
  run_after(sums, packed, y, rows, finish);
}
