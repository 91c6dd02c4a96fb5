#include "plugins/common/sdk/plugin.hpp"

#include "patch_norm_families.hpp"
#include "plugins/common/blocks/layer_by_layer.hpp"

namespace tilesmith::plugin::patch_norm {
namespace {

std::vector<Key> problem_keys() {
  std::vector<Key> keys = image_keys();
  append(keys, {input_layout_key(),
                {.name = "patch_size", .type = "integer", .help = "Rows and columns of a patch"},
                {.name = "filters", .type = "integer", .help = "Channels of the output"},
                epsilon_key(),
                block_overlap_key()});
  return keys;
}

Problem parse_problem(const Json& json) {
  const KeyReader keys(json);
  const std::int64_t height = keys.integer("height"), width = keys.integer("width");
  const std::int64_t size = keys.integer("patch_size", 1, 1 << 10);
  if (size > std::min(height, width))
    keys.reject("patch_size", fmt::format("is larger than the input of {} x {}; reduce it", height, width));
  const Problem p = {
      .dtype = read_half_dtype(keys),
      .batch = keys.integer("batch", 1, max_elements),
      .channels = keys.integer("channels"),
      .filters = keys.integer("filters", least_normalised),
      .stem = {{height, width, size, size, 0, 0, height / size, width / size}, reads_planes(keys)},
      .epsilon = read_epsilon(json),
      .overlap = keys.boolean("overlap")};
  check_buffer_size("the input",
                    {{"batch", p.batch}, {"height", height}, {"width", width}, {"channels", p.channels}});
  check_buffer_size(
      "the output",
      {{"batch", p.batch}, {"height", height / size}, {"width", width / size}, {"filters", p.filters}});
  check_buffer_size("the weights",
                    {{"patch_size", size * size}, {"channels", p.channels}, {"filters", p.filters}});
  return p;
}

std::vector<Argument> arguments(const Problem& p) {
  const Window& w = p.stem.window;
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                p.stem.input(p.dtype, p.channels)};
  add_weights(args, p.dtype, "patch", {p.filters, w.size, w.size, p.channels}, std::nullopt, 64);
  append(args,
         {bias_argument("scale", true, p.dtype, p.filters), bias_argument("bias", true, p.dtype, p.filters),
          images_argument("y", p.dtype, w.out_height, w.out_width, p.filters, "out")});
  return args;
}

LayerByLayer layers_of(const Problem& p, bool is_reference) {
  LayerByLayer layers(p.dtype, is_reference);
  const auto sums =
      layers.workspace("sums", fmt::format("batch * {}", p.stem.window.out_pixels()), p.filters);
  layers.stem("patch", sums, Activation::none);
  layers.normalise(sums, "scale", "bias");
  return layers;
}

Layer describe(const Json& keys, const tilesmith_device& /*device*/) {
  const Problem p = parse_problem(keys);
  const Window& w = p.stem.window;
  Table constants = {
      {"dtype", name_of(p.dtype)}, {"channels", p.channels}, {"filters", p.filters}, {"epsilon", p.epsilon}};
  append(constants, p.stem.constants());
  return {.dynamic = "batch",
          .dynamic_size = p.batch,
          .constants = constants,
          .args = arguments(p),
          .reference = layers_of(p, /*is_reference=*/true).as_reference("patch_norm/reference.cu"),
          .tolerance = block_tolerance(p.dtype, {{p.filters, p.terms()}}, p.filters),
          // The sums are exact there, which leaves only the norm's own error.
          .exact_tolerance = sum_tolerance(p.dtype, p.dtype, 16 * p.filters),
          .sum_length = p.terms(),
          .flops = fmt::format("batch * {}", real(w.out_pixels() * p.filters) * real(2 * p.terms() + 6)),
          .bytes = fmt::format("2 * (batch * {} + {})", w.out_pixels() * (p.terms() + p.filters),
                               p.filters * (p.terms() + 3)),
          .precision = name_of(p.dtype),
          .families = describe_families(p)};
}

}  // namespace

std::optional<Family> naive_family(const Problem& p) {
  return layers_of(p, /*is_reference=*/false).as_naive_family();
}

}  // namespace tilesmith::plugin::patch_norm

tilesmith::plugin::Definition tilesmith::plugin::define_plugin() {
  return {
      .name = "patch_norm",
      .help = "The fused stem of ConvNeXt: a convolution of patches and a layer norm",
      .keys = patch_norm::problem_keys(),
      .examples =
          {R"({"batch": 32, "channels": 3, "height": 224, "width": 224, "patch_size": 4, "filters": 96})"},
      .describe = patch_norm::describe,
      .files = patch_norm::kernel_files};
}
