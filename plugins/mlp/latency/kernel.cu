// The whole network in one launch, for small batches on Hopper. A cluster takes ROWS rows, and its blocks
// split the units of each layer, which are mma.sync's side of 16. Weights are asked for at the very start:
// those of the first layer go straight to registers, and the others to shared memory. So DRAM is waited for
// only once.
#include "common/device/mma.cuh"
#include "common/device/tma.cuh"
#include "mlp/latency/layout.cuh"

constexpr int groups = ROWS / 8;

using Words = Packet<unsigned, 4>;
/// A lane's part of a tile, for each group of 8 rows.
using Sums = float[groups][4];

// ---- Shared memory

/// A step's hidden values, as the B registers of each lane.
using StepInputs = uint2[groups][32];
using WarpSums = float4[groups][32];

/// The warps' partial sums come first, then two buffers that the layers' inputs take in turns, and then the
/// weights. Two are enough: no output of a layer can be made before the layer before it has read all its
/// inputs.
constexpr int inputs_start = WARPS * sizeof(WarpSums), buffer_bytes = MOST_STEPS * sizeof(StepInputs);

__device__ constexpr int shared_bytes_before(int layer) {
  int bytes = inputs_start + smaller(last_layer, 2) * buffer_bytes;
  for (int i = 1; i < layer; ++i) bytes += block_tiles_of(i) * tile_bytes_of(i);
  return bytes;
}

template <int Layer>
struct Memory {
  static constexpr int start = shared_bytes_before(Layer), input_bytes = steps_of(Layer) * sizeof(StepInputs);
  static constexpr int barriers = shared_bytes_before(LAYERS) + 16 * (Layer - 1);
  static_assert(barriers + 16 <= SHARED_BYTES, "too little shared memory");

  static __device__ StepInputs* inputs() {
    return reinterpret_cast<StepInputs*>(shared_memory() + inputs_start + (Layer - 1) % 2 * buffer_bytes);
  }
  static __device__ char* weights() { return shared_memory() + start; }
  static __device__ Barrier weights_landed() { return {shared_address(shared_memory() + barriers)}; }
  static __device__ Barrier inputs_landed() { return {weights_landed().address + 8}; }
};

template <int Layer = 1>
__device__ __forceinline__ void init_barriers() {
  Memory<Layer>::weights_landed().init(1);
  if (CLUSTER > 1) Memory<Layer>::inputs_landed().init(1);
  if constexpr (Layer < last_layer) init_barriers<Layer + 1>();
}

template <int Layer = 1>
__device__ __forceinline__ void request_layers(const char* packed) {
  using Mine = Share<Layer>;
  using To = Memory<Layer>;
  constexpr int begin = packed_bytes_before(Layer);
  if (const int bytes = Mine::own_tiles() * Mine::tile_bytes; bytes > 0) {
    To::weights_landed().arrive_expecting(bytes);
    load_bulk(shared_address(To::weights()), packed + begin + Mine::first_tile() * Mine::tile_bytes, bytes,
              To::weights_landed());
    if (CLUSTER > 1) To::inputs_landed().arrive_expecting(To::input_bytes);
  }
  if constexpr (Layer < last_layer) request_layers<Layer + 1>(packed);
}

// ---- Reading the first layer

/// Eight terms of a row of x, numbered from `first`. Those from `end` on are zeros.
__device__ __forceinline__ Words read_terms(const DTYPE* from, int end, int first) {
  constexpr int count = widest_packet<DTYPE>(width(0));
  Words words = {};
#pragma unroll
  for (int i = 0; i < 8; i += count) {
    const Words packet = load_or_zero<2 * count>(from + i, first + i < end);
#pragma unroll
    for (int j = 0; j < ceil_div(count, 2); ++j) words.at[i / 2 + j] |= packet.at[j] << i % 2 * 16;
  }
  return words;
}

// ---- A warp's work

struct Worker {
  const DTYPE* x;  ///< From the cluster's first row, like y.
  const char* packed;
  OUT_DTYPE* y;
  int rows;
  unsigned warp, lane;
  const FinishOutput& finish;

  template <int Layer = 0>
  __device__ __forceinline__ void run_from() const {
    using Mine = Share<Layer>;
    const int own_tiles = Mine::own_tiles(), split = Mine::splits > 1 ? warp % Mine::splits : 0;
#pragma unroll 1
    for (int first = 0; first < Mine::block_tiles; first += WARPS) {
      const int tile = first + warp / Mine::splits;
      Sums sums;
      if (tile < own_tiles) {
        if constexpr (Layer == 0) multiply_x(sums, Mine::first_tile() + tile, split);
        if constexpr (Layer > 0) multiply_hidden<Layer>(sums, tile, split);
      }
      // By now the other blocks have long set up their barriers.
      if (CLUSTER > 1 && Layer == 0 && first == 0) wait_for_cluster();
      if (Mine::splits > 1 && own_tiles > 0) {
        if (Layer > 0 || first > 0) __syncthreads();  // Earlier partial sums may still be being read.
        add_splits<Mine::splits>(sums, tile < own_tiles, split);
      }
      if (tile >= own_tiles || split > 0) continue;
      if constexpr (Layer < last_layer) hand_on<Layer + 1>(sums, Mine::first_tile() + tile);
      if constexpr (Layer == last_layer) store(sums, Mine::first_tile() + tile);
    }
    if constexpr (Layer < last_layer) {
      if (CLUSTER == 1) __syncthreads();
      run_from<Layer + 1>();
    }
  }

  __device__ __forceinline__ void start_sums(Sums& sums, const char* tile, int split) const {
    const auto biases =
        HAS_BIAS ? load_packet<2>(reinterpret_cast<const float*>(tile + lane / 4 * 8)) : Packet<float, 2>{};
#pragma unroll
    for (int i = 0; i < 4 * groups; ++i) sums[i / 4][i % 4] = split == 0 ? biases.at[i % 4 / 2] : 0.0f;
  }

  /// All of a turn's loads start before its first product.
  __device__ __forceinline__ void multiply_x(Sums& sums, int tile, int split) const {
    using Mine = Share<0>;
    constexpr int pairs = Mine::warp_steps / 2, most_pairs = (WARPS > 8 ? 88 : 176) / (8 + 4 * groups);
    constexpr int turn_pairs = ceil_div(pairs, ceil_div(pairs, most_pairs)), terms = width(0);
    const char* const from = packed + unsigned(tile * Mine::tile_bytes);
    start_sums(sums, from, split);
#pragma unroll 1
    for (int turn = 0; turn < pairs; turn += turn_pairs) {
      const int first = split * pairs + turn, term = 32 * first + lane % 4 * 8;
      const int terms_left = smaller(terms - 32 * first, 32 * (pairs - turn));
      const char* const weights = from + unsigned(tile_bias_bytes + 2 * first * step_bytes + 16 * lane);
      const DTYPE* const inputs = x + unsigned(lane / 4 * terms + term);
      Words a[turn_pairs][2], b[turn_pairs][groups];
#pragma unroll
      for (int i = 0; i < 2 * turn_pairs; ++i)
        a[i / 2][i % 2] = load_or_zero<16>(weights + i * step_bytes, i / 2 * 32 < terms_left);
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        const int left = int(8 * group + lane / 4) < rows ? terms_left - int(lane % 4 * 8) : 0;
#pragma unroll
        for (int i = 0; i < turn_pairs; ++i)
          b[i][group] = read_terms(inputs + 8 * group * terms + 32 * i, left, 32 * i);
      }
#pragma unroll
      for (int step = 0; step < 2 * turn_pairs; ++step) {
#pragma unroll
        for (int group = 0; group < groups; ++group) {
          const unsigned* const terms = b[step / 2][group].at + step % 2 * 2;
          multiply_add<DTYPE>(sums[group], a[step / 2][step % 2].at, {terms[0], terms[1]});
        }
      }
    }
  }

  /// Odd steps have their own sums, which halves the chain of products that wait for each other.
  template <int Layer>
  __device__ __forceinline__ void multiply_hidden(Sums& sums, int tile, int split) const {
    using Mine = Share<Layer>;
    constexpr int early_steps = smaller(Mine::warp_steps, 16);
    const char* const from = Memory<Layer>::weights() + tile * Mine::tile_bytes;
    const int first = split * Mine::warp_steps;
    const auto has = [first](int i) {
      return Mine::steps % Mine::warp_steps == 0 || first + i < Mine::steps;
    };
    const auto weights = [&](int i) {
      return reinterpret_cast<const Words*>(from + tile_bias_bytes)[32 * (first + i) + lane];
    };

    Memory<Layer>::weights_landed().wait(0);
    start_sums(sums, from, split);
    Words early[early_steps] = {};  // These are read while the inputs are on their way.
#pragma unroll
    for (int i = 0; i < early_steps; ++i) {
      if (has(i)) early[i] = weights(i);
    }
    if (CLUSTER > 1) Memory<Layer>::inputs_landed().template wait</*FromCluster=*/true>(0);

    Sums odd = {};
    const auto take_step = [&](Sums& into, const Words& a, int i) {
#pragma unroll
      for (int group = 0; group < groups; ++group) {
        const uint2 b = has(i) ? Memory<Layer>::inputs()[first + i][group][lane] : uint2{};
        multiply_add<DTYPE>(into[group], a.at, {b.x, b.y});
      }
    };
#pragma unroll
    for (int i = 0; i < early_steps; ++i) take_step(i % 2 == 0 ? sums : odd, early[i], i);
#pragma unroll 8
    for (int i = early_steps; i < Mine::warp_steps; ++i) take_step(sums, has(i) ? weights(i) : Words{}, i);
#pragma unroll
    for (int i = 0; i < 4 * groups; ++i) sums[i / 4][i % 4] += odd[i / 4][i % 4];
  }

  /// The first warp of a tile adds the others' sums to its own, always in the same order.
  template <int Splits>
  __device__ __forceinline__ void add_splits(Sums& sums, bool has_tile, int split) const {
    WarpSums* const partial = reinterpret_cast<WarpSums*>(shared_memory()) + warp;
    if (has_tile && split > 0) {
#pragma unroll
      for (int group = 0; group < groups; ++group) partial[0][group][lane] = same_bits<float4>(sums[group]);
    }
    __syncthreads();
    if (!has_tile || split > 0) return;
#pragma unroll
    for (int i = groups; i < Splits * groups; ++i) {
      const auto more = same_bits<Packet<float, 4>>(float4{partial[i / groups][i % groups][lane]});
#pragma unroll
      for (int j = 0; j < 4; ++j) sums[i % groups][j] += more.at[j];
    }
  }

  /// A tile of units is a step of the `Next` layer. It goes to each block that has a part in that layer.
  template <int Next>
  __device__ __forceinline__ void hand_on(const Sums& sums, int tile) const {
#pragma unroll
    for (int group = 0; group < groups; ++group) {
      const auto half = [&](int i) {
        const bool exists = width(Next) % 16 == 0 || 16 * tile + 8 * i + lane / 4 < width(Next);
        return transposed(exists ? activated_pair(sums[group][2 * i], sums[group][2 * i + 1]) : 0);
      };
      const uint2 b = {half(0), half(1)};
      uint2* const to = &Memory<Next>::inputs()[tile][group][lane];
      if constexpr (CLUSTER == 1) {
        *to = b;
      } else {
#pragma unroll
        for (int block = 0; block < Share<Next>::blocks; ++block) {
          asm volatile(
              "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v2.b32 [%0], {%1, %2}, [%3];" ::"r"(
                  in_block(block, shared_address(to))),
              "r"(b.x), "r"(b.y), "r"(in_block(block, Memory<Next>::inputs_landed().address))
              : "memory");
        }
      }
    }
  }

  /// Of the warp's 8 by 8 values.
  static __device__ __forceinline__ unsigned transposed(unsigned pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
  }

  __device__ __forceinline__ void store(const Sums& sums, int tile) const {
    constexpr int outputs = width(LAYERS);
    const int row = lane % 4 * 2, unit = 16 * tile + lane / 4;
    OUT_DTYPE* const corner = y + unsigned(row * outputs + unit);
    // All loads go first, so that their latencies overlap.
    OperandValues operands[4 * groups][1];
#pragma unroll
    for (int i = 0; i < 4 * groups; ++i) {
      const i64 own_row = blockIdx.x / CLUSTER * ROWS + smaller(row + i / 4 * 8 + i % 2, rows - 1);
      finish.load(operands[i], own_row * outputs + smaller(unit + i % 4 / 2 * 8, outputs - 1));
    }
#pragma unroll
    for (int i = 0; i < 4 * groups; ++i) {
      const int down = i / 4 * 8 + i % 2, across = i % 4 / 2 * 8;
      const OUT_DTYPE value = from_float<OUT_DTYPE>(finish(sums[i / 4][i % 4], operands[i][0]));
      if (row + down < rows && unit + across < outputs) corner[down * outputs + across] = value;
    }
  }
};

__global__ void __launch_bounds__(32 * WARPS, 1)
    mlp_latency(i64 batch, const DTYPE* x, const char* packed, OUT_DTYPE* y, FinishOutput finish) {
  constexpr int inputs = width(0), outputs = width(LAYERS);
  const unsigned warp = uniform_warp_index();
  // The last warp has the least to do in the first layer.
  if (warp == WARPS - 1 && is_elected()) {
    init_barriers();
    publish_barriers();
    request_layers(packed);
  }
  __syncwarp();
  if (CLUSTER > 1) arrive_in_cluster();
  constexpr int first_layer_bytes = packed_bytes_before(1);
  wait_if_overlapping<32 * WARPS>(packed, first_layer_bytes);

  const unsigned row = blockIdx.x / CLUSTER * ROWS;
  const int rows = static_cast<int>(batch) - row;
  Worker{x + i64{row} * inputs, packed, y + i64{row} * outputs, rows, warp, threadIdx.x % 32, finish}
      .run_from();
}
