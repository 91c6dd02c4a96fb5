#include "plugins/common/sdk/plugin.hpp"

#include <nlohmann/json.hpp>

#include "depthwise_norm_families.hpp"
#include "plugins/common/blocks/layer_by_layer.hpp"

namespace tilesmith::plugin::depthwise_norm {
namespace {

std::vector<Key> problem_keys() {
  std::vector<Key> keys = depthwise_keys();
  keys.push_back(epsilon_key());
  return keys;
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const Problem p = {
      .dtype = read_half_dtype(keys),
      .batch = keys.integer("batch", 1, max_elements),
      .channels = keys.integer("channels", least_normalised),
      .filter = read_window(keys, "filter_size", "padding", 1, keys.integer("height"), keys.integer("width")),
      .epsilon = read_epsilon(json),
      .overlap = keys.boolean("overlap"),
      .gpu = {device}};
  check_depthwise_sizes(p.filter, p.batch, "channels", p.channels);
  return p;
}

std::vector<Argument> arguments(const Problem& p) {
  const Window& f = p.filter;
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                images_argument("x", p.dtype, f.height, f.width, p.channels, "in")};
  add_weights(args, p.dtype, "depthwise", {p.channels, f.size, f.size}, std::nullopt, 64);
  append(args,
         {bias_argument("scale", true, p.dtype, p.channels), bias_argument("bias", true, p.dtype, p.channels),
          images_argument("y", p.dtype, f.out_height, f.out_width, p.channels, "out")});
  return args;
}

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  const std::string pixels = fmt::format("batch * {}", p.filter.out_pixels());
  const auto filtered = layers.workspace("filtered", pixels, p.channels);
  layers.depthwise(layers.input("x", fmt::format("batch * {}", p.filter.in_pixels()), p.channels), filtered,
                   Activation::none);
  layers.normalise(filtered, "scale", "bias");
  return layers;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  const Window& f = p.filter;
  Table constants = {{"dtype", name_of(p.dtype)}, {"channels", p.channels}, {"epsilon", p.epsilon}};
  append(constants, f.constants());
  const Tolerance tolerance = block_tolerance(p.dtype, {{p.channels, f.taps()}}, p.channels);
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = constants,
          .args = arguments(p),
          .reference = layers_of(p, /*is_reference=*/true).as_reference("depthwise_norm/reference.cu"),
          .tolerance = tolerance,
          // The filter is exact there, which leaves only the norm's own error.
          .exact_tolerance = sum_tolerance(p.dtype, p.dtype, 16 * p.channels),
          .sum_length = f.taps(),
          .flops = fmt::format("batch * {}", real(f.out_pixels() * p.channels) * real(2 * f.taps() + 6)),
          .bytes = fmt::format("{} * (batch * {} + {})", 2 * p.channels, f.in_pixels() + f.out_pixels(),
                               f.taps() + 3),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::depthwise_norm

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {.name = "depthwise_norm",
          .help = "The fused front of ConvNeXt's block: a depthwise filter and a layer norm",
          .keys = depthwise_norm::problem_keys(),
          .examples = {R"({"batch": 32, "channels": 96, "height": 56, "width": 56, "filter_size": 7})"},
          .describe = depthwise_norm::describe,
          .files = depthwise_norm::kernel_files};
}
