// One launch of the TMA and wgmma product for each layer, with a tiling for each shape of layer.
//
// Weights depend on no earlier layer, which keeps memory busy between launches: a layer fills its ring with
// them before it waits for its inputs, and may end by requesting the next layer's first ones.
#include "common/device/hopper/product.cuh"
#include "common/device/hopper/repack.cuh"

// A DEFINE_TILING for each shape of layer.
TILINGS;

constexpr int line_terms = line_bytes / sizeof(DTYPE);

/// The rows of a workspace are whole lines that end in zeros.
enum class From { x, workspace };
enum class To { y, workspace };

/// The last layer has no map of C. It may have one of its epilogue's operand in that place.
template <int Inputs, int Outputs, From Source, To Target>
struct Layer : hopper::ProductDefaults {
  static constexpr bool is_hidden = Target == To::workspace;
  static constexpr int n = Outputs, k = Inputs, pitch = is_hidden ? round_up(n, line_terms) : n;
  static constexpr int pitch_of_a = Source == From::x ? k : round_up(k, line_terms);
  static constexpr int axes_of_a = Source == From::x ? 2 : 3, axes_of_c = is_hidden ? 3 : 2;
  static constexpr bool b_is_sliced = true, preloads_b = Source == From::workspace || OVERLAP;

  using Element = DTYPE;
  using Rounded = typename Select<is_hidden, DTYPE, OUT_DTYPE>::Type;
  using Out = typename Select<is_same<Rounded, tf32>, float, Rounded>::Type;
  using MapOfC = typename Select<is_hidden || HAS_MAP_OF_OPERAND, TensorMap, Out*>::Type;
  using Finish = Epilogue<Out, is_hidden ? Activation::ACTIVATION : Activation::none, HAS_BIAS, Unscaled,
                          typename Select<is_hidden, NoOperands, LayerOperands>::Type>;
  static constexpr bool rounds_to_tf32 = is_same<Rounded, tf32>;
};

/// Into L2. The blocks take pieces in turn, so those that are needed first come first.
__device__ __forceinline__ void request_weights(const char* weights, unsigned bytes) {
  constexpr i64 piece = 4096;
#pragma unroll 1
  for (i64 at = blockIdx.x * piece; at < bytes; at += gridDim.x * piece)
    prefetch_bulk(weights + at, static_cast<int>(smaller(piece, bytes - at)));
}

/// `plain_weights` are the sliced ones or, for f32, those that have not been split.
template <class L, class Tiling>
__global__ void __launch_bounds__(Tiling::threads, 1)
    mlp_wgmma_chain(i64 batch, const __grid_constant__ TensorMap inputs,
                    const __grid_constant__ TensorMap weights, const DTYPE* plain_inputs,
                    const DTYPE* plain_weights, typename L::Finish finish, typename L::Out* outputs,
                    const __grid_constant__ typename L::MapOfC map_of_outputs, const char* next_weights,
                    unsigned next_bytes) {
  const auto look_ahead = [=] { request_weights(next_weights, next_bytes); };
  const auto factors = [=](int, i64 row, i64 unit, int k) {
    return float2{to_float(plain_inputs[row * L::pitch_of_a + k]), to_float(plain_weights[unit * L::k + k])};
  };
  hopper::run_product<hopper::Plan<L, Tiling>>(batch, inputs, weights, plain_weights, finish, outputs,
                                               map_of_outputs, look_ahead, map_of_outputs, factors);
}

/// For an x whose rows TMA cannot address.
template <int Inputs>
__global__ void __launch_bounds__(256) mlp_pad_inputs(i64 batch, const DTYPE* x, DTYPE* padded) {
  wait_for_previous_kernel();
  hopper::Repack<DTYPE, Inputs, 1>::template copy_tile<true>(blockIdx.x, batch, x, padded);
}

/// To [slice, output, terms of a line], so that each box is one run of memory. For f32, a slice of high
/// values is followed by one of low values.
template <int Inputs, int Outputs>
__global__ void mlp_slice_weights(const DTYPE* w, DTYPE* sliced) {
  constexpr i64 slice_size = i64{Outputs} * line_terms, lines = is_same<DTYPE, f32> ? 2 : 1;
  for_each_in_grid(ceil_div(Inputs, line_terms) * slice_size, [&](i64 i) {
    const i64 output = i / line_terms % Outputs, slice = i / slice_size;
    const i64 input = slice * line_terms + i % line_terms;
    tf32_pair::pack(sliced + slice * lines * slice_size + i % slice_size, slice_size,
                    input < Inputs ? w[output * Inputs + input] : from_float<DTYPE>(0));
  });
}
