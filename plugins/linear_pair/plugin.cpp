#include "plugins/common/sdk/plugin.hpp"

#include "linear_pair_families.hpp"
#include "plugins/common/blocks/layer_by_layer.hpp"

namespace tilesmith::plugin::linear_pair {
namespace {

std::vector<Key> problem_keys() {
  return {half_dtype_key(),
          {.name = "batch",
           .type = "integer",
           .help = "Rows of the input, such as the pixels of all images",
           .dynamic = true},
          {.name = "channels", .type = "integer", .help = "Width of the input"},
          {.name = "hidden", .type = "integer", .help = "Width between the layers"},
          {.name = "filters", .type = "integer", .help = "Width of the output"},
          switch_key("skip", "Add an input to the first layer's sums"),
          activation_key(Activation::relu, "Applied between the layers, after the skip"),
          switch_key("keep_hidden", "Make the values between the layers an output too"),
          switch_key("scale", "Multiply each column of the second layer by a weight in f32"),
          switch_key("residual", "Then add an input that is shaped like the output"),
          out_activation_key(),
          switch_key("norm", "End with a layer norm, in place of an out_activation"),
          epsilon_key(),
          block_overlap_key()};
}

Problem parse_problem(const Json& json, const tilesmith_device& device) {
  const KeyReader keys(json);
  const Problem p = {.dtype = read_half_dtype(keys),
                     .batch = keys.integer("batch", 1, max_elements),
                     .channels = keys.integer("channels"),
                     .hidden = keys.integer("hidden"),
                     .filters = keys.integer("filters"),
                     .skip = keys.boolean("skip"),
                     .keeps_hidden = keys.boolean("keep_hidden"),
                     .scale = keys.boolean("scale"),
                     .residual = keys.boolean("residual"),
                     .norm = keys.boolean("norm"),
                     .overlap = keys.boolean("overlap"),
                     .epsilon = read_epsilon(json),
                     .activation = read_activation(keys),
                     .out_activation = read_named_activation(keys, out_activation_key()),
                     .gpu = {device}};
  if (p.norm && p.filters < least_normalised)
    keys.reject("norm", fmt::format("needs at least {} filters", least_normalised));
  if (p.norm && p.out_activation != Activation::none) keys.reject("norm", "cannot go with an out_activation");
  check_buffer_size("the hidden layer", {{"batch", p.batch}, {"hidden", p.hidden}});
  for (const auto& [key, width] : {std::pair{"channels", p.channels}, {"filters", p.filters}}) {
    check_buffer_size("an activation", {{"batch", p.batch}, {key, width}});
    check_buffer_size("a weight matrix", {{key, width}, {"hidden", p.hidden}});
  }
  return p;
}

bool has_whole_values(const Problem& p) {
  return has_trait(p.activation, Trait::keeps_integers);
}

std::vector<Argument> arguments(const Problem& p) {
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"}};
  const auto add_rows = [&](const char* name, bool present, std::int64_t width, const char* role) {
    if (present)
      args.push_back({.name = name, .type = storage_of(p.dtype), .shape = {"batch", width}, .role = role});
  };
  // Whole numbers stay exact. Other values must stay small, or their errors would hide a lost term.
  const double terms = has_whole_values(p) ? 128 : 4;
  add_rows("x", true, p.channels, "in");
  add_weights(args, p.dtype, "expand", {p.hidden, p.channels}, std::nullopt, terms);
  add_rows("skip", p.skip, p.hidden, "in");
  add_weights(args, p.dtype, "project", {p.filters, p.hidden}, p.activation, terms);
  if (p.scale) args.push_back(bias_argument("scale", true, DType::f32, p.filters));
  add_rows("residual", p.residual, p.filters, "in");
  for (const char* name : {"norm_scale", "norm_bias"}) {
    if (p.norm) args.push_back(bias_argument(name, true, p.dtype, p.filters));
  }
  add_rows("y", true, p.filters, "out");
  add_rows("h", p.keeps_hidden, p.hidden, "out");
  return args;
}

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  const auto h =
      p.keeps_hidden ? layers.output("h", "batch", p.hidden) : layers.workspace("h", "batch", p.hidden);
  layers.linear("expand", layers.input("x", "batch", p.channels), h,
                {.residual = buffer_if(p.skip, "skip"), .activation = p.activation});
  const auto y =
      p.norm ? layers.workspace("projected", "batch", p.filters) : layers.output("y", "batch", p.filters);
  layers.linear("project", h, y,
                {buffer_if(p.scale, "scale"), buffer_if(p.residual, "residual"), p.out_activation});
  if (p.norm) layers.normalise(y, "norm_scale", "norm_bias");
  return layers;
}

Layer describe(const Json& keys, const tilesmith_device& device) {
  const Problem p = parse_problem(keys, device);
  std::vector<HiddenLayer> rounded = {{p.hidden, p.channels}};
  if (p.norm) rounded.push_back({p.filters, p.hidden});
  const Tolerance tolerance = block_tolerance(p.dtype, rounded, p.hidden);
  const std::int64_t weights = p.hidden * (p.channels + p.filters),
                     vectors = p.hidden + p.filters * ((p.scale ? 3 : 1) + (p.norm ? 2 : 0));
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = {{"dtype", name_of(p.dtype)},
                        {"channels", p.channels},
                        {"hidden", p.hidden},
                        {"filters", p.filters},
                        {"has_skip", p.skip},
                        {"keeps_hidden", p.keeps_hidden},
                        {"has_scale", p.scale},
                        {"has_residual", p.residual},
                        {"has_norm", p.norm},
                        {"epsilon", p.epsilon},
                        {"activation", name_of(p.activation)},
                        {"out_activation", name_of(p.out_activation)}},
          .args = arguments(p),
          .reference = layers_of(p, /*is_reference=*/true).as_reference("linear_pair/reference.cu"),
          .tolerance = tolerance,
          .exact_tolerance = exact_block_tolerance(tolerance, has_whole_values(p) && !p.norm),
          .sum_length = std::max(p.channels, p.hidden),
          .flops = fmt::format("2.0 * batch * {}", weights),
          .bytes = fmt::format("2 * (batch * {} + {})", p.row_length(), weights + vectors),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::linear_pair

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {.name = "linear_pair",
          .help = "Two fused linear layers: ConvNeXt's MLP, or a bottleneck's tail with the next one's head",
          .keys = linear_pair::problem_keys(),
          .examples = {R"({"batch": 100352, "channels": 64, "hidden": 256, "filters": 64, "skip": true,
                           "keep_hidden": true, "out_activation": "relu"})"},
          .describe = linear_pair::describe,
          .files = linear_pair::kernel_files};
}
