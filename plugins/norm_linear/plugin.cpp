#include "plugins/common/sdk/plugin.hpp"

#include <nlohmann/json.hpp>

#include "norm_linear_families.hpp"
#include "plugins/common/blocks/layer_by_layer.hpp"

namespace tilesmith::plugin::norm_linear {
namespace {

Key kind_key() {
  return {
      .name = "kind", .type = "choice", .help = "The norm", .fallback = "layer", .choices = {"layer", "rms"}};
}

std::vector<Key> problem_keys() {
  const auto size = [](const char* name, const char* help, bool is_optional = false) {
    return Key{.name = name, .type = "integer", .help = help, .optional = is_optional};
  };
  return {
      half_dtype_key(),
      {.name = "batch", .type = "integer", .help = "Rows of the input, such as tokens", .dynamic = true},
      size("channels", "Width of the input"),
      size("filters", "Width of the output"),
      kind_key(),
      {.name = "epsilon",
       .type = "number",
       .help = "Added to the variance, or to the mean square",
       .fallback = 1e-5},
      switch_key("keep_norm", "Make the normalised values an output too"),
      activation_key(Activation::none, "Applied to the linear layer's sums"),
      switch_key("gated", "Then multiply by a second linear layer, as in SwiGLU"),
      size("rotated", "Apply a rotary embedding to so many first columns", true),
      size("head_size", "With rotated, the columns of a head. Its two halves turn together", true),
      size("angles", "Width of cos and sin: head_size, which is the default, or half of it", true),
      size("period", "Make cos and sin weights with so many rows, which the input's rows take in turn", true),
      block_overlap_key()};
}

void read_rotation(const KeyReader& keys, Problem& p) {
  if (!keys.has("rotated")) {
    for (const char* key : {"head_size", "angles", "period"}) {
      if (keys.has(key)) keys.reject(key, "is only for a rotary embedding; give `rotated` too");
    }
    return;
  }
  if (p.is_gated || p.activation != Activation::none || !keys.has("head_size"))
    keys.reject("rotated", "needs a head_size, and cannot go with gated or an activation");
  p.head_size = keys.integer("head_size", 2);
  p.rotated = keys.integer("rotated", 1, p.filters);
  p.angles = keys.has("angles") ? keys.integer("angles") : p.head_size;
  if (keys.has("period")) p.period = keys.integer("period");
  check_buffer_size("cos", {{"period", std::max<std::int64_t>(p.period, 1)}, {"angles", p.angles}});
  if (p.head_size % 2 != 0 || p.filters % p.head_size != 0 || p.rotated % p.head_size != 0)
    keys.reject("head_size", "must be even, and divide filters and rotated");
  if (p.angles != p.head_size && 2 * p.angles != p.head_size)
    keys.reject("angles", "must be head_size, or half of it");
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  // With fewer, some rows have so little variance that the norm magnifies a rounding beyond any tolerance.
  constexpr std::int64_t least_channels = 16;
  const KeyReader keys(json);
  Problem p = {.dtype = read_half_dtype(keys),
               .batch = keys.integer("batch", 1, max_elements),
               .channels = keys.integer("channels", least_channels),
               .filters = keys.integer("filters"),
               .is_rms = keys.choice("kind", kind_key().choices) == 1,
               .is_gated = keys.boolean("gated"),
               .keeps_norm = keys.boolean("keep_norm"),
               .overlap = keys.boolean("overlap"),
               .epsilon = json.at("epsilon").get<double>(),
               .activation = read_activation(keys),
               .gpu = {device}};
  if (p.epsilon < 1e-30 || p.epsilon > 1e30)
    keys.reject("epsilon", fmt::format("takes numbers from 1e-30 to 1e30, not {}", p.epsilon));
  read_rotation(keys, p);
  check_buffer_size("x", {{"batch", p.batch}, {"channels", p.channels}});
  check_buffer_size("y", {{"batch", p.batch}, {"filters", p.filters}});
  check_buffer_size("a weight matrix", {{"filters", p.filters}, {"channels", p.channels}});
  return p;
}

std::vector<Argument> arguments(const Problem& p) {
  constexpr double exact_terms = 4;  // Or the roundings of the normalised values would hide a lost term.
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"}};
  const auto add_rows = [&](const char* name, bool present, std::int64_t width, const char* role,
                            double centre = 0) {
    if (present)
      args.push_back({.name = name,
                      .type = storage_of(p.dtype),
                      .shape = {"batch", width},
                      .role = role,
                      .centre = centre});
  };
  add_rows("x", true, p.channels, "in", 0.5);  // Off centre, so that the mean shows.
  append(args, {bias_argument("scale", true, p.dtype, p.channels),
                bias_argument("bias", true, p.dtype, p.channels)});
  add_weights(args, p.dtype, "linear", {p.filters, p.channels}, std::nullopt, exact_terms);
  if (p.is_gated) add_weights(args, p.dtype, "up", {p.filters, p.channels}, std::nullopt, exact_terms);
  for (const char* table : {"cos", "sin"}) {
    add_rows(table, p.rotated > 0, p.angles, "in");
    if (p.period == 0) continue;
    args.back().shape.front() = p.period;
    args.back().weights = true;
  }
  add_rows("y", true, p.filters, "out");
  add_rows("h", p.keeps_norm, p.channels, "out");
  return args;
}

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  if (!p.keeps_norm) layers.workspace("h", "batch", p.channels);
  layers.launch("normalise", cuda_type_of(p.dtype), layers.output("h", "batch", 1),
                {"batch", "x", "scale", "bias", "h"});
  layers.launch("project", cuda_type_of(p.dtype), layers.output("y", "batch", p.filters), p.pointers("h"));
  return layers;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  Tolerance tolerance = block_tolerance(p.dtype, {{p.channels, p.channels}}, p.channels);
  // In a product, the error of each factor grows with the other. A rotation adds two errors.
  tolerance.atol *= p.is_gated ? 4 : p.rotated > 0 ? 2 : 1;
  const std::int64_t weights = (p.is_gated ? 2 : 1) * p.filters * p.channels;
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = {{"dtype", name_of(p.dtype)},
                        {"channels", p.channels},
                        {"filters", p.filters},
                        {"is_rms", p.is_rms},
                        {"epsilon", p.epsilon},
                        {"keeps_norm", p.keeps_norm},
                        {"activation", name_of(p.activation)},
                        {"gated", p.is_gated},
                        {"rotated", p.rotated},
                        {"head_size", std::max<std::int64_t>(p.head_size, 2)},
                        {"angles", std::max<std::int64_t>(p.angles, 1)},
                        {"period", p.period}},
          .args = arguments(p),
          .reference = layers_of(p, /*is_reference=*/true).as_reference("norm_linear/reference.cu"),
          .tolerance = tolerance,
          .exact_tolerance = exact_block_tolerance(tolerance, /*has_whole_values=*/false),
          .sum_length = p.channels,
          .flops = fmt::format("2.0 * batch * {}", weights),
          .bytes = fmt::format("2 * (batch * {} + {})",
                               p.channels * (p.keeps_norm ? 2 : 1) + p.filters + 2 * p.angles, weights),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::norm_linear

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {.name = "norm_linear",
          .help = "A transformer's norm with the projection after it, which may be gated or rotated",
          .keys = norm_linear::problem_keys(),
          .examples = {R"({"dtype": "bf16", "batch": 1, "channels": 576, "filters": 1536, "kind": "rms",
                           "gated": true, "activation": "silu"})"},
          .describe = norm_linear::describe,
          .files = norm_linear::kernel_files};
}
