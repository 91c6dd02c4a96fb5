// The buffers, reference and checks of a gemm with quantised weights.
#include "plugins/common/layer.hpp"

#include <fmt/format.h>

#include "plugins/common/precision.hpp"
#include "plugins/common/spaces/fallback.hpp"
#include "plugins/gemm/quantised/problem.hpp"

namespace tilesmith::plugin::gemm::quantised {
namespace {

Argument random_weights(std::string name, std::string type, std::vector<Expr> shape, double low,
                        double high) {
  return {.name = std::move(name),
          .type = std::move(type),
          .shape = std::move(shape),
          .magnitude = (high - low) / 2,
          .centre = (high + low) / 2,
          .weights = true};
}

/// All of their bits are random.
Argument packed_codes(const Problem& p, const std::string& name, const std::vector<Expr>& shape) {
  return p.layout == WeightLayout::nbits ? random_weights(name, "u8", shape, 0, UINT8_MAX)
                                         : random_weights(name, "i32", shape, INT32_MIN, INT32_MAX);
}

Argument codes_argument(const Problem& p) {
  if (p.layout == WeightLayout::nbits)
    return packed_codes(p, "b", {p.n, p.groups(), ceil_div(p.group_size * p.bits, 8)});
  if (p.layout == WeightLayout::awq) return packed_codes(p, "b", {p.k, ceil_div(p.n * p.bits, 32)});
  return packed_codes(p, "b", {ceil_div(p.k * p.bits, 32), p.n});
}

Argument scales_argument(const Problem& p) {
  // The column whose codes lie farthest from their zero point then has sums of a variance under 3.
  const double most = 5 / std::sqrt(real(p.k)) / real(1 << p.bits);
  const auto shape = p.layout == WeightLayout::nbits ? std::vector<Expr>{p.n, p.groups()}
                                                     : std::vector<Expr>{p.groups(), p.n};
  Argument scales = random_weights("scales", storage_of(p.dtype), shape, -most, most);
  scales.density = 1;
  return scales;
}

Argument zeros_argument(const Problem& p) {
  if (p.zeros == ZeroPoints::none) return null_pointer("zeros");
  if (p.zeros == ZeroPoints::floating)
    return random_weights("zeros", storage_of(p.dtype), {p.n, p.groups()}, 0, (1 << p.bits) - 1);
  if (p.layout == WeightLayout::nbits)
    return packed_codes(p, "zeros", {p.n, ceil_div(p.groups() * p.bits, 8)});
  return packed_codes(p, "zeros", {p.groups(), ceil_div(p.n * p.bits, 32)});
}

std::vector<Argument> arguments(const Problem& p) {
  // In the exact check a weight reaches 15 or 255. So many terms keep the sums within f16, and for int4
  // within what the bounds of an expression allow for.
  const double exact_terms = p.epilogue.is_custom() ? 128 : 1024;
  return {
      {.name = "m", .type = "i64", .value = "m"},
      {.name = "a",
       .type = storage_of(p.dtype),
       .shape = {"batch_count", "m", "k"},
       .density = std::min(0.5, exact_terms / real(p.k)),
       .view = {1, 2}},
      codes_argument(p),
      scales_argument(p),
      zeros_argument(p),
      p.has_g_idx ? random_weights("g_idx", "i32", {p.k}, 0, real(p.groups() - 1)) : null_pointer("g_idx"),
      bias_argument("bias", p.bias, p.out_dtype, p.n),
      {.name = "c",
       .type = storage_of(p.out_dtype),
       .shape = {"batch_count", "m", "n"},
       .role = "out",
       .view = {1, 2}},
  };
}

std::int64_t weight_bytes(const Problem& p) {
  const std::int64_t value_bits = 8 * size_of(p.dtype);
  const std::int64_t zero_bits = p.zeros == ZeroPoints::none     ? 0
                                 : p.zeros == ZeroPoints::packed ? p.bits
                                                                 : value_bits;
  return p.n * (p.k * p.bits + p.groups() * (value_bits + zero_bits)) / 8 + (p.has_g_idx ? 4 * p.k : 0);
}

/// A family may round each weight to `dtype`, after it has rounded its difference from a floating zero point.
/// Each rounding is allowed over 10 of its standard deviations.
Tolerance tolerance_of(const Problem& p) {
  Tolerance tolerance = sum_tolerance(p.dtype, p.out_dtype, p.k);
  tolerance.atol += (p.zeros == ZeroPoints::floating ? 12 : 8) * unit_roundoff(p.dtype);
  return tolerance;
}

}  // namespace

Layer describe(const Json& keys, const tilesmith_device& device) {
  Problem p = parse_problem(keys);
  p.gpu = {device};
  const std::string reference = fmt::format(
      "quantised_reference<{}, {}, reference::Activation::{}{}>", cuda_type_of(p.dtype),
      cuda_type_of(p.out_dtype), name_of(p.activation), reference_epilogue(p.epilogue, p.out_dtype));
  Layer layer = {
      .dynamic = "m",
      .dynamic_size = p.m,
      .constants = {{"n", p.n},
                    {"k", p.k},
                    {"batch_count", p.batch_count},
                    {"dtype", name_of(p.dtype)},
                    {"out_dtype", name_of(p.out_dtype)},
                    {"has_bias", p.bias},
                    {"activation", name_of(p.activation)},
                    {"overlap", p.overlap},
                    {"code_bits", p.bits},
                    {"group_size", p.group_size},
                    {"is_nbits", p.layout == WeightLayout::nbits},
                    {"is_awq", p.layout == WeightLayout::awq},
                    {"zeros_are_one_less", p.layout == WeightLayout::gptq},
                    {"has_packed_zeros", p.zeros == ZeroPoints::packed},
                    {"has_floating_zeros", p.zeros == ZeroPoints::floating},
                    {"has_g_idx", p.has_g_idx}},
      .args = arguments(p),
      .reference = {.source = "gemm/quantised/reference.cu",
                    .launches = {strided_launch(reference, "ceil_div(m, 16) * n")}},
      .tolerance = tolerance_of(p),
      .exact_tolerance = exact_sum_tolerance(p.out_dtype, p.activation),
      .sum_length = p.k,
      .flops = "2.0 * m * n * k",
      .bytes = fmt::format("{} + {} * m * k + {} * (m + {:d}) * n", weight_bytes(p), size_of(p.dtype),
                           size_of(p.out_dtype), p.bias),
      .precision = name_of(p.dtype),
      .families = fitting_families(p, naive_family, mma_family, wgmma_family),
  };
  choose_fallback(layer.families, p, {mma_family});
  add_epilogue(layer, p.epilogue, p.out_dtype,
               {.images = {"batch_count"},
                .rows = {"batch_count", "m"},
                .channels = p.n,
                .inner = 1,
                .image_size = "m * n"});
  // A few terms of int8 would pass the largest sum that an expression's bounds hold for.
  if (p.epilogue.is_custom() && p.bits == 8) layer.has_exact_check = false;
  return layer;
}

}  // namespace tilesmith::plugin::gemm::quantised
