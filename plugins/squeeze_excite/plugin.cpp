#include "plugins/common/sdk/plugin.hpp"

#include "plugins/common/blocks/depthwise.hpp"
#include "plugins/common/blocks/layer_by_layer.hpp"
#include "squeeze_excite_families.hpp"

namespace tilesmith::plugin::squeeze_excite {
namespace {

Key squeeze_activation_key() {
  Key key = activation_key(Activation::relu, "Applied after the squeeze");
  key.name = "squeeze_activation";
  return key;
}

std::vector<Key> problem_keys() {
  std::vector<Key> keys = image_keys();
  append(keys, {{.name = "squeeze", .type = "integer", .help = "Width between the two layers"},
                squeeze_activation_key(),
                gate_activation_key(),
                block_overlap_key()});
  return keys;
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const Problem p = {.dtype = read_half_dtype(keys),
                     .batch = keys.integer("batch", 1, max_elements),
                     .channels = keys.integer("channels"),
                     .height = keys.integer("height"),
                     .width = keys.integer("width"),
                     .squeeze = keys.integer("squeeze"),
                     .squeeze_activation = read_named_activation(keys, squeeze_activation_key()),
                     .gate_activation = read_named_activation(keys, gate_activation_key()),
                     .overlap = keys.boolean("overlap"),
                     .gpu = {device}};
  check_buffer_size("the input",
                    {{"batch", p.batch}, {"height", p.height}, {"width", p.width}, {"channels", p.channels}});
  check_buffer_size("a weight matrix", {{"squeeze", p.squeeze}, {"channels", p.channels}});
  return p;
}

std::vector<Argument> arguments(const Problem& p) {
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                images_argument("x", p.dtype, p.height, p.width, p.channels, "in")};
  args.back().centre = 0.5;  // Means near zero would hide a lost part of an image.
  add_weights(args, p.dtype, "squeeze", {p.squeeze, p.channels}, Activation::none, 1);
  add_weights(args, p.dtype, "excite", {p.channels, p.squeeze}, p.squeeze_activation, 1);
  args.push_back(images_argument("y", p.dtype, p.height, p.width, p.channels, "out"));
  return args;
}

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  const std::string rows = fmt::format("batch * {}", p.pixels());
  layers.excite(layers.input("x", rows, p.channels), layers.output("y", rows, p.channels), p.squeeze,
                p.squeeze_activation, p.gate_activation);
  return layers;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  // A gate's slope is at most a quarter, so the squeeze counts like a layer that is 16 times as wide.
  const Tolerance tolerance = block_tolerance(p.dtype, {{16 * p.squeeze, p.channels}}, p.squeeze);
  const std::int64_t values = p.pixels() * p.channels, weights = 2 * p.squeeze * p.channels;
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = {{"dtype", name_of(p.dtype)},
                        {"hidden", p.channels},
                        {"out_h", p.height},
                        {"out_w", p.width},
                        {"squeeze", p.squeeze},
                        {"squeeze_activation", name_of(p.squeeze_activation)},
                        {"gate_activation", name_of(p.gate_activation)}},
          .args = arguments(p),
          .reference = layers_of(p, /*is_reference=*/true).as_reference("squeeze_excite/reference.cu"),
          .tolerance = tolerance,
          .exact_tolerance = tolerance,
          .sum_length = std::max(p.channels, p.squeeze),
          .flops = fmt::format("2.0 * batch * {}", values + weights),
          .bytes = fmt::format("2 * (batch * {} + {})", 2 * values, weights + p.squeeze + p.channels),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::squeeze_excite

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {.name = "squeeze_excite",
          .help = "Fused squeeze-and-excite, as in RegNetY: a global mean, two small layers and a product",
          .keys = squeeze_excite::problem_keys(),
          .examples = {R"({"batch": 32, "channels": 336, "height": 14, "width": 14, "squeeze": 84})"},
          .describe = squeeze_excite::describe,
          .files = squeeze_excite::kernel_files};
}
