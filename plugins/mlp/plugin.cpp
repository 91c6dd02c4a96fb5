#include "plugins/common/sdk/plugin.hpp"

#include <fmt/format.h>

#include <cmath>

#include "mlp_families.hpp"
#include "plugins/common/layer.hpp"
#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/fallback.hpp"
#include "plugins/mlp/chain.hpp"

namespace tilesmith::plugin::mlp {
namespace {

/// Keeps each layer's sums near variance 1. The rectifiers drop half of it, which the weights make up for.
double layer_magnitude(const Problem& p, std::size_t layer) {
  if (layer == 0) return weight_magnitude(p.widths[0]);
  const bool rectifies = has_trait(p.activation, Trait::rectifies);
  return std::sqrt((rectifies ? 6.0 : 3.0) / static_cast<double>(p.widths[layer]));
}

/// In the exact check, a layer multiplies the variance by its nonzero weights for each unit. The layers share
/// a budget that keeps integers far below the largest f16, or smooth values small enough to show a lost term.
double layer_density(const Problem& p, std::size_t layer) {
  if (p.layers() == 1) return weight_density(p.widths[0]);
  const double growth = std::pow(has_trait(p.activation, Trait::keeps_integers) ? 16384.0 : 16.0,
                                 1.0 / static_cast<double>(p.layers()));
  return std::min(0.5, growth / static_cast<double>(p.widths[layer]));
}

Tolerance network_tolerance(const Problem& p) {
  Tolerance tolerance = sum_tolerance(p.dtype, p.out_dtype, p.widths[p.layers() - 1]);
  double variance = 0;
  for (std::size_t i = 0; i + 1 < p.layers(); ++i) {
    // The least error in a sum can tip its rounding. That counts most in a narrow layer, whose weights are
    // large.
    const double tipped = unit_roundoff(p.dtype) * (8 + 32 / std::sqrt(static_cast<double>(p.widths[i + 1])));
    variance += std::pow(tipped + 2 * sum_error(p.dtype, p.widths[i]), 2);
  }
  tolerance.atol += std::sqrt(variance);
  tolerance.rtol += std::sqrt(variance) / 2;
  return tolerance;
}

std::optional<Tolerance> exact_network_tolerance(const Problem& p) {
  if (p.layers() == 1 || has_trait(p.activation, Trait::keeps_integers)) return std::nullopt;
  // Hidden values are then not integers, and can be several times as large as on random inputs.
  const Tolerance tolerance = network_tolerance(p);
  return Tolerance{.rtol = tolerance.rtol, .atol = 4 * tolerance.atol};
}

std::vector<Argument> arguments(const Problem& p) {
  std::vector<Argument> args = {
      {.name = "batch", .type = "i64", .value = "batch"},
      {.name = "x", .type = storage_of(p.dtype), .shape = {"batch", p.widths.front()}}};
  for (std::size_t i = 0; i < p.layers(); ++i) {
    args.push_back({.name = fmt::format("w{}", i),
                    .type = storage_of(p.dtype),
                    .shape = {p.widths[i + 1], p.widths[i]},
                    .magnitude = layer_magnitude(p, i),
                    .density = layer_density(p, i),
                    .weights = true});
    args.push_back(bias_argument(fmt::format("b{}", i), p.bias, p.output_type(i), p.widths[i + 1]));
  }
  args.push_back(
      {.name = "y", .type = storage_of(p.out_dtype), .shape = {"batch", p.widths.back()}, .role = "out"});
  return args;
}

Reference network_reference(const Problem& p) {
  Reference reference = {.source = "mlp/reference.cu", .scratch = hidden_workspaces(p, DType::f32)};
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const std::string entry = fmt::format(
        "mlp_reference<{}, {}, {}, {}, {}, reference::Activation::{}, Rounding::{}{}>",
        cuda_type_of(i == 0 ? p.dtype : DType::f32), cuda_type_of(p.dtype), cuda_type_of(p.output_type(i)),
        p.widths[i], p.widths[i + 1], name_of(p.activation_after(i)),
        name_of(p.is_last(i) ? DType::f32 : p.dtype), reference_epilogue(p.matmul(i).epilogue, p.out_dtype));
    reference.launches.push_back(
        strided_launch(entry, fmt::format("batch * {}", p.widths[i + 1]), chain_arguments(p, i)));
  }
  return reference;
}

/// The families for GPUs without wgmma, with the likeliest to be fast first.
std::vector<Describer<Problem>> fallback_families(const Problem& p) {
  // A warp of the fused kernel waits for each part of a long row of x, which only other warps can hide.
  if (p.widest_output() <= 128 && (p.widths.front() <= 128 || p.batch >= 32 * p.gpu.sms))
    return {mma_family, mma_chain_family, tiled_family};
  return {mma_chain_family, tiled_family};
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  Problem p = parse_problem(keys);
  p.gpu = {device};
  std::int64_t weights = 0, bias_bytes = 0;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    weights += p.widths[i] * p.widths[i + 1];
    if (p.bias) bias_bytes += p.widths[i + 1] * size_of(p.output_type(i));
  }
  const std::int64_t row_bytes = p.widths.front() * size_of(p.dtype) + p.widths.back() * size_of(p.out_dtype);
  Layer layer = {
      .dynamic = "batch",
      .dynamic_size = p.batch,
      .constants = {{"dtype", name_of(p.dtype)},
                    {"out_dtype", name_of(p.out_dtype)},
                    {"layers", static_cast<std::int64_t>(p.layers())},
                    {"has_bias", p.bias},
                    {"activation", name_of(p.activation)},
                    {"overlap", p.overlap}},
      .args = arguments(p),
      .reference = network_reference(p),
      .tolerance = network_tolerance(p),
      .exact_tolerance = exact_network_tolerance(p),
      .exact_inputs = inputs_for_every_layer(p),
      .sum_length = p.widest_input(),
      .flops = fmt::format("2.0 * batch * {}", weights),
      .bytes = fmt::format("batch * {} + {}", row_bytes, weights * size_of(p.dtype) + bias_bytes),
      .precision = precision_of(p.dtype, p.on_tensor_cores),
      .families = describe_families(p),
  };
  choose_fallback(layer.families, p, fallback_families(p));
  add_epilogue(layer, p.epilogue, p.out_dtype,
               {.rows = {"batch"}, .channels = p.widths.back(), .inner = 1, .image_size = p.widths.back()},
               fmt::format("b{}", p.layers() - 1));
  return layer;
}

}  // namespace
}  // namespace tilesmith::plugin::mlp

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "mlp",
      .help = "Linear layers with an activation between them",
      .keys = with_epilogue_keys(
          {
              dtype_key(),
              out_dtype_key(),
              f32_on_tensor_cores_key(),
              {.name = "batch", .type = "integer", .help = "Rows of the input", .dynamic = true},
              {.name = "widths",
               .type = "any",
               .help = "The input's width and then each layer's, as in [784, 128, 10]"},
              activation_key(Activation::relu, "Applied after every layer but the last"),
              {.name = "bias", .type = "boolean", .help = "Give every layer a bias", .fallback = true},
          },
          "Add an input that is shaped like the output to the last layer's sums"),
      .examples = {R"({"dtype": "f16", "batch": 10000, "widths": [784, 128, 10]})",
                   R"({"dtype": "tf32", "batch": 10000, "widths": [784, 128, 10]})"},
      .describe = mlp::describe,
      .files = mlp::kernel_files,
      .vendors = {mlp::cublaslt_baseline()},
  };
}
