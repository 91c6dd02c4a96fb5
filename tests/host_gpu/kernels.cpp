// The kernels that the host can run as a GPU: the verifier's own, and those that the tests plant faults in.
#include "core/runtime/table_writer.hpp"
#include "tests/host_gpu/cuda_on_host.hpp"

// clang-format off
#include "core/measure/verify/inspector.cu"
#include "core/measure/network/tensors.cu"
#include "plugins/attention/reference.cu"
#include "plugins/mlp/reference.cu"
#include "tests/data/drop_columns.cu"
#include "tests/data/network_steps.cu"
#include "tests/data/parts.cu"
#include "tests/data/planted.cu"
#include "tests/data/planted_attention.cu"
#include "tests/data/planted_pairs.cu"
// clang-format on

/// The runtime has this kernel as PTX.
extern "C" void write_pointer_table(tilesmith_export::TableWriter::Job job) {
  const std::uint64_t i = std::uint64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < job.entries)
    std::bit_cast<std::uint64_t*>(job.table)[i] = job.buffers[i / job.rows] + i % job.rows * job.stride;
}

namespace {

template <int... Modes>
bool add_matvecs(std::integer_sequence<int, Modes...> /*modes*/) {
  return add_kernels<matvec<static_cast<Mode>(Modes)>...>();
}

template <int... Faults>
bool add_pairs() {
  return (add_kernels<masked<Faults>, heavy_tail<Faults>, average<Faults>, widen<Faults>, midpoint<Faults>,
                      softmax<Faults, __half>, softmax<Faults, float>, normalize<Faults>, scale<Faults>,
                      shift<Faults>, above<Faults>, leaky<Faults>, look_up<Faults>, arc<Faults>,
                      repeat<Faults>, waits<Faults>, gelu<Faults>, attend<Faults>, quantize<Faults>,
                      rank<Faults>, distances<Faults>>() &&
          ...);
}

/// The layers of the networks in every_layer_test.cpp.
template <class Element, Rounding Type, reference::Activation... Kinds>
bool add_networks() {
  constexpr int kInput = 40, kWidth = 16, kOutput = 3;
  return add_kernels<
      mlp_reference<Element, Element, Element, kInput, kWidth, Kinds, Type>...,
      mlp_reference<float, Element, Element, kWidth, kWidth, Kinds, Type>...,
      mlp_reference<float, Element, float, kWidth, kOutput, reference::Activation::none, Rounding::f32>>(
      true);
}

template <class Element, Rounding Type>
bool add_networks_of_each_activation() {
  using enum reference::Activation;
  return add_networks<Element, Type, none, relu, tanh, sigmoid, silu, gelu, gelu_tanh, relu6, hardswish,
                      hardsigmoid, leaky_relu, mish, quick_gelu>();
}

/// The head size of attention_test.cpp.
template <class... Elements>
bool add_attention() {
  return add_kernels<attention_reference<Elements, 16>..., planted_attention<Elements, 16>...>(true);
}

[[maybe_unused]] const bool kAdded =
    add_kernels<fill_buffer, summarize_expected, compare_output, compare_words, read_element, invert_late,
                do_nothing, convert_elements, sum_errors>(true) &&
    add_matvecs(std::make_integer_sequence<int, wrong_at_one_row + 1>()) && add_pairs<0, 1>() &&
    add_kernels<mix<true>, mix<false>, join, mix_and_join, gather_rows<true>, gather_rows<false>,
                sum_along<19>, sum_along<99>, sum_along_but_twos>() &&
    add_kernels<block_parts<0>, block_parts<1>, block_parts<2>, block_parts<3>, block_parts<4>,
                count_positive, add_integers, padded_rows<0>, padded_rows<1>, write_pointer_table, weigh_rows,
                weigh_dense_rows, subtract_through, subtract>() &&
    add_kernels<block_extremes<0>, block_extremes<1>, block_extremes<2>, block_extremes<3>, block_extremes<4>,
                strided_sums, add_to_total>() &&
    add_kernels<matvec_plain, total, total_plain, twice, square, drop_columns<__half>,
                drop_columns<__nv_bfloat16>>() &&
    add_attention<float, __half, __nv_bfloat16>() &&
    add_networks_of_each_activation<__half, Rounding::f16>() &&
    add_networks_of_each_activation<__nv_bfloat16, Rounding::bf16>();

}  // namespace
