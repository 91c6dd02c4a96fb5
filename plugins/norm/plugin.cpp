#include "plugins/common/sdk/plugin.hpp"

#include "norm_families.hpp"

namespace tilesmith::plugin::norm {
namespace {

/// Of a softmax's random inputs. It spreads the outputs over seven powers of ten.
constexpr double logit_magnitude = 8;

std::vector<Argument> arguments(const Problem& p) {
  Argument x = {.name = "x",
                .type = name_of(p.dtype),
                .shape = {"rows", "columns"},
                .magnitude = p.is_softmax() ? logit_magnitude : 1};
  if (p.inner > 1) x.shape.insert(x.shape.end() - (p.nhwc ? 1 : 0), "inner");
  if (p.inner > 1 && p.nhwc) x.view = {0, 2, 1};
  return {{.name = "rows", .type = "i64", .value = "rows"},
          x,
          bias_argument("scale", p.scale, p.dtype, p.columns),
          bias_argument("bias", p.bias, p.dtype, p.columns),
          {.name = "y", .type = x.type, .shape = x.shape, .role = "out", .view = x.view}};
}

Tolerance tolerance_of(const Problem& p) {
  // A sum has stages of at most a few hundred terms, but for one that grows with the set. All are positive.
  const double sums = (64 + std::sqrt(real(p.set_size())) / 4) * 0x1p-24;
  const double activation = has_trait(p.activation, Trait::keeps_integers) ? 0 : 2e-6;
  // The exponent's rounding counts in proportion to the exponent.
  if (p.kind == Kind::softmax) return p.rounded_tolerance(sums + 6 * logit_magnitude * 0x1p-24, activation);
  return p.rounded_tolerance(sums + activation, sums + activation);
}

/// Statistics that cancel, or an exponential that is not shifted, fail on these. Every type holds both
/// values.
ExactInputs large_inputs(const Problem& p, const Tolerance& tolerance) {
  const double largest_output = p.kind == Kind::softmax       ? 1
                                : p.kind == Kind::log_softmax ? 6 + std::log(real(p.columns))
                                                              : 7;
  return {.name = "inputs with a large mean",
          .buffers = {{"x", 1000, 1004}},
          .atol = tolerance.atol + tolerance.rtol * largest_output};
}

Reference reference_of(const Problem& p) {
  const std::string sets = fmt::format("rows * {}", p.columns * p.inner / p.set_size());
  const std::string type = cuda_type_of(p.dtype);
  return {.source = "norm/reference.cu",
          .scratch = {{.name = "statistics", .type = "f64", .shape = {sets, 2}, .role = "workspace"}},
          .launches = {
              strided_launch(fmt::format("norm_reference_statistics<{}>", type), sets,
                             {"rows", "x", "statistics"}),
              strided_launch(
                  fmt::format("norm_reference<{}, reference::Activation::{}>", type, name_of(p.activation)),
                  "rows * columns * inner", {"rows", "x", "scale", "bias", "statistics", "y"})}};
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  const Tolerance tolerance = tolerance_of(p);
  return {.dynamic = "rows",
          .dynamic_size = p.rows,
          .constants = {{"dtype", name_of(p.dtype)},
                        {"kind", "kinds::Kind::" + kind_names()[static_cast<std::size_t>(p.kind)]},
                        {"nhwc", p.nhwc},
                        {"columns", p.columns},
                        {"inner", p.inner},
                        {"groups", p.groups},
                        {"epsilon", p.epsilon},
                        {"has_scale", p.scale},
                        {"has_bias", p.bias},
                        {"activation", name_of(p.activation)}},
          .args = arguments(p),
          .reference = reference_of(p),
          .tolerance = tolerance,
          .exact_tolerance = tolerance,
          .exact_inputs = {large_inputs(p, tolerance)},
          .sum_length = p.set_size(),
          .flops = "6.0 * rows * columns * inner",
          .bytes = fmt::format("{} * columns * (2 * rows * inner + {:d} + {:d})", size_of(p.dtype), p.scale,
                               p.bias),
          .precision = "f32",
          .families = describe_families(p)};
}

}  // namespace
}  // namespace tilesmith::plugin::norm

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "norm",
      .help = "Layer, RMS and group norm, softmax and log-softmax",
      .keys = operator_keys(
          "Type of all buffers",
          {{.name = "kind",
            .type = "choice",
            .help = "The operator",
            .fallback = "layer",
            .choices = norm::kind_names()},
           {.name = "rows",
            .type = "integer",
            .help = "Rows of x, or images of a group norm",
            .dynamic = true},
           {.name = "columns",
            .type = "integer",
            .help = "The axis that is normalised, or a group norm's channels"},
           {.name = "inner",
            .type = "integer",
            .help = "Elements after the columns, or a group norm's pixels. x is [rows, columns, inner]",
            .fallback = 1},
           {.name = "groups",
            .type = "integer",
            .help = "Groups of a group norm's channels",
            .optional = true},
           image_layout_key("For a group norm. With nhwc, x is [rows, inner, columns]"),
           {.name = "epsilon", .type = "number", .help = "Added to the variance", .fallback = 1e-5},
           {.name = "scale",
            .type = "boolean",
            .help = "Multiply each column by a weight",
            .fallback = false},
           {.name = "bias",
            .type = "boolean",
            .help = "Then add one value to each column",
            .fallback = false},
           activation_key(Activation::none, "Applied last")}),
      .examples = {R"({"dtype": "f16", "rows": 4096, "columns": 768, "scale": true, "bias": true})"},
      .describe = norm::describe,
      .files = norm::kernel_files,
  };
}
