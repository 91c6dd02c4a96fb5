#include "plugins/common/sdk/plugin.hpp"

#include <fmt/format.h>

#include "gemm_families.hpp"
#include "plugins/common/layer.hpp"
#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/fallback.hpp"
#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm {
namespace {

/// Of random e4m3 values: well above the subnormal ones.
constexpr double stored_magnitude = 16;

/// Scaled, a tensor's values lie within about `magnitude` of zero.
Argument scale_argument(const Problem& p, const std::string& name, double magnitude) {
  if (!p.is_scaled()) return null_pointer(name);
  const double scale = magnitude / stored_magnitude;
  return {.name = name,
          .type = "f32",
          .shape = {1},
          .magnitude = scale / 8,
          .centre = scale * 7 / 8,
          .density = 1};
}

std::vector<Argument> arguments(const Problem& p) {
  const auto matrices = [](const char* rows, const char* columns, bool transposed) {
    return std::vector<Expr>{"batch_count", transposed ? columns : rows, transposed ? rows : columns};
  };
  const std::vector<int> view = p.batch_count == 1 ? std::vector{1, 2} : std::vector<int>{};
  return {
      {.name = "m", .type = "i64", .value = "m"},
      {.name = "a",
       .type = storage_of(p.dtype),
       .shape = matrices("m", "k", p.transpose_a),
       .magnitude = p.is_scaled() ? stored_magnitude : 1,
       .view = view},
      {.name = "b",
       .type = storage_of(p.dtype),
       .shape = matrices("k", "n", p.transpose_b),
       .magnitude = p.is_scaled() ? stored_magnitude : weight_magnitude(p.k),
       .density = weight_density(p.k),
       .weights = p.weights,
       .view = view},
      scale_argument(p, "scale_a", 1),
      scale_argument(p, "scale_b", weight_magnitude(p.k)),
      bias_argument("bias", p.bias, p.out_dtype, p.n),
      {.name = "c",
       .type = storage_of(p.out_dtype),
       .shape = matrices("m", "n", false),
       .role = "out",
       .view = view},
  };
}

/// The families for GPUs without wgmma, with the likeliest to be fast first.
std::vector<Describer<Problem>> fallback_families(const Problem& p) {
  const bool has_few_tiles = p.batch_count * ceil_div(p.m, 64) * ceil_div(p.n, 64) < p.gpu.sms / 2;
  std::vector<Describer<Problem>> preferred = {gemv_family};
  if (p.m <= 16 && p.n >= 4 * p.gpu.sms) preferred.push_back(skinny_family);
  if (has_few_tiles) preferred.push_back(split_k_family);
  append(preferred, {mma_family, tiled_family});
  return preferred;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  if (quantised::is_asked_for(keys)) return quantised::describe(keys, device);
  Problem p = parse_problem(keys);
  p.gpu = {device};
  const std::string reference = fmt::format(
      "gemm_reference<{}, {}, reference::Activation::{}{}>", cuda_type_of(p.dtype), cuda_type_of(p.out_dtype),
      name_of(p.activation), reference_epilogue(p.epilogue, p.out_dtype));
  Layer layer = {
      .dynamic = "m",
      .dynamic_size = p.m,
      .constants = {{"n", p.n},
                    {"k", p.k},
                    {"batch_count", p.batch_count},
                    {"dtype", name_of(p.dtype)},
                    {"out_dtype", name_of(p.out_dtype)},
                    {"transpose_a", p.transpose_a},
                    {"transpose_b", p.transpose_b},
                    {"has_bias", p.bias},
                    {"activation", name_of(p.activation)},
                    {"overlap", p.overlap},
                    {"b_is_weights", p.weights}},
      .args = arguments(p),
      .reference = {.source = "gemm/reference.cu",
                    .launches = {strided_launch(reference, "batch_count * ceil_div(m, 8) * n")}},
      .tolerance = sum_tolerance(p.dtype, p.out_dtype, p.k),
      .exact_tolerance = exact_sum_tolerance(p.out_dtype, p.activation),
      .sum_length = p.k,
      .flops = "2.0 * batch_count * m * n * k",
      .bytes = fmt::format("{} * batch_count * (m + n) * k + {} * (batch_count * m + {:d}) * n",
                           size_of(p.dtype), size_of(p.out_dtype), p.bias),
      .precision = precision_of(p.dtype, p.on_tensor_cores),
      .families = describe_families(p),
  };
  choose_fallback(layer.families, p, fallback_families(p));
  add_epilogue(layer, p.epilogue, p.out_dtype,
               {.images = {"batch_count"},
                .rows = {"batch_count", "m"},
                .channels = p.n,
                .inner = 1,
                .image_size = "m * n"});
  return layer;
}

}  // namespace
}  // namespace tilesmith::plugin::gemm

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "gemm",
      .help = "Matrix product with fused bias, residual and activation",
      .keys = with_epilogue_keys(
          gemm::quantised::with_keys({
              dtype_key(/*offers_e4m3=*/true),
              out_dtype_key(),
              f32_on_tensor_cores_key(),
              {.name = "layout",
               .type = "choice",
               .help =
                   "Whether A, then B, is stored transposed. All is row-major, so nt has A[m, k] and B[n, k]",
               .fallback = "nt",
               .choices = {"nt", "nn", "tn", "tt"}},
              {.name = "m", .type = "integer", .help = "Rows of A and C", .dynamic = true},
              {.name = "n", .type = "integer", .help = "Columns of B and C"},
              {.name = "k", .type = "integer", .help = "Terms in each sum"},
              {.name = "batch_count",
               .type = "integer",
               .help = "Independent products, densely packed",
               .fallback = 1},
              {.name = "bias", .type = "boolean", .help = "Add one value to each column", .fallback = false},
              activation_key(Activation::none, "Applied after the bias"),
              {.name = "weights",
               .type = "boolean",
               .help = "B stays the same from call to call, so it may be packed once",
               .fallback = false},
          }),
          "Add an input that is shaped like C, before the activation"),
      .examples = {R"({"dtype": "f16", "m": 1024, "n": 1024, "k": 1024})",
                   R"({"dtype": "tf32", "m": 1024, "n": 1024, "k": 1024})",
                   R"({"dtype": "f16", "m": 4, "n": 1024, "k": 4096})",
                   R"({"dtype": "f16", "m": 64, "n": 1024, "k": 4096, "weight_dtype": "int4"})",
                   R"({"dtype": "f32", "m": 4, "n": 1024, "k": 4096})",
                   R"({"dtype": "tf32", "m": 1024, "n": 1024, "k": 1024, "layout": "nn"})",
                   R"({"dtype": "f16", "m": 1023, "n": 1025, "k": 1027})"},
      .describe = gemm::describe,
      .files = gemm::kernel_files,
      .vendors = {gemm::cublaslt_baseline()},
  };
}
