#include "plugins/common/sdk/plugin.hpp"

#include "inverted_residual_families.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

Table constants(const Problem& p) {
  Table table = {{"dtype", name_of(p.dtype)},
                 {"channels", p.channels},
                 {"hidden", p.hidden},
                 {"all_slices", p.slices()},
                 {"filters", p.filters},
                 {"squeeze", p.squeeze},
                 {"expands", p.expands},
                 {"residual", p.residual},
                 {"has_bias", true},
                 {"activation", name_of(p.activation)},
                 {"squeeze_activation", name_of(p.squeeze_activation)},
                 {"gate_activation", name_of(p.gate_activation)},
                 {"out_activation", name_of(p.out_activation)}};
  append(table, p.filter.constants());
  if (p.stem) append(table, p.stem->constants());
  return table;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  Problem p = parse_problem(keys);
  p.gpu = {device};
  const Window& f = p.filter;
  const std::int64_t expand_terms = p.expand_terms();
  const double products = real(p.hidden) * (real(f.in_pixels() * expand_terms + 2 * p.squeeze) +
                                            real(f.out_pixels()) * real(f.taps() + p.filters));
  const std::int64_t biases =
      p.hidden * (1 + (p.expands ? 1 : 0) + (p.gated() ? 1 : 0)) + p.squeeze + p.filters;
  const std::int64_t weights = p.hidden * (expand_terms + f.taps() + 2 * p.squeeze + p.filters) + biases;
  return {
      .dynamic = "batch",
      .dynamic_size = p.batch,
      .constants = constants(p),
      .args = arguments(p),
      .reference = reference_of(p),
      .tolerance = tolerance_of(p),
      .exact_tolerance = exact_block_tolerance(tolerance_of(p), p.has_whole_values()),
      .exact_inputs = inputs_for_every_tap(p),
      .sum_length = std::max({expand_terms, f.taps(), p.hidden}),
      .flops = fmt::format("2.0 * batch * {}", products),
      .bytes = fmt::format("2 * (batch * {} + {})",
                           p.first_window().in_pixels() * p.channels + f.out_pixels() * p.filters, weights),
      .precision = name_of(p.dtype),
      .families = describe_families(p),
  };
}

}  // namespace
}  // namespace tilesmith::plugin::inverted_residual

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "inverted_residual",
      .help = "The fused block of MobileNet and EfficientNet: expand, depthwise, squeeze-and-excite, project",
      .keys = inverted_residual::problem_keys(),
      .examples =
          {R"({"batch": 32, "channels": 24, "height": 56, "width": 56, "hidden": 144, "filters": 24,
                       "filter_size": 3, "residual": true})",
           R"({"batch": 32, "channels": 112, "height": 14, "width": 14, "hidden": 672, "filters": 192,
                       "filter_size": 5, "stride": 2, "activation": "silu", "squeeze": 28})",
           R"({"batch": 32, "channels": 3, "height": 224, "width": 224, "stem_size": 3, "stem_stride": 2,
                       "hidden": 32, "filters": 16, "filter_size": 3, "activation": "silu", "squeeze": 8})"},
      .describe = inverted_residual::describe,
      .files = inverted_residual::kernel_files,
  };
}
