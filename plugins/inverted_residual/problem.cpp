#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

Key squeeze_activation_key() {
  Key key = activation_key({}, "Applied after the squeeze. By default, activation");
  key.name = "squeeze_activation";
  key.optional = true;
  key.fallback.reset();
  return key;
}

std::optional<Stem> read_stem(const KeyReader& keys) {
  if (keys.has("stem_size")) {
    if (!keys.boolean("expand")) keys.reject("stem_size", "is the size of the expansion, so it needs expand");
    if (keys.boolean("residual")) keys.reject("residual", "cannot go with a stem; leave it out");
    return Stem{read_window(keys, "stem_size", "stem_padding",
                            keys.has("stem_stride") ? keys.integer("stem_stride") : 1, keys.integer("height"),
                            keys.integer("width")),
                reads_planes(keys)};
  }
  for (const char* key : {"stem_stride", "stem_padding"}) {
    if (keys.has(key)) keys.reject(key, "needs a stem; give stem_size too");
  }
  if (reads_planes(keys)) keys.reject("input_layout", "can be nchw only for a stem; give stem_size too");
  return std::nullopt;
}

}  // namespace

std::vector<Key> problem_keys() {
  std::vector<Key> keys = depthwise_keys();
  append(keys,
         {{.name = "stride", .type = "integer", .help = "Of the depthwise filter", .fallback = 1},
          switch_key("expand", "Start with a 1x1 convolution", true),
          {.name = "stem_size",
           .type = "integer",
           .help = "Makes the expansion a convolution with so many rows and columns, as a network's stem is",
           .optional = true},
          {.name = "stem_stride",
           .type = "integer",
           .help = "Of that convolution. By default, 1",
           .optional = true},
          {.name = "stem_padding",
           .type = "any",
           .help = "Of that convolution, in the forms of padding. By default, half of stem_size",
           .optional = true},
          input_layout_key(),
          {.name = "hidden",
           .type = "integer",
           .help = "Channels of the depthwise filter. By default, channels",
           .optional = true},
          {.name = "filters", .type = "integer", .help = "Channels of the output"},
          activation_key(Activation::relu6, "Applied after the expansion and after the depthwise filter"),
          switch_key("residual", "Add the input to the output"),
          out_activation_key(),
          {.name = "squeeze",
           .type = "integer",
           .help = "Adds squeeze-and-excite through this many channels",
           .optional = true},
          squeeze_activation_key(),
          gate_activation_key()});
  return keys;
}

Problem parse_problem(const Json& json) {
  const KeyReader keys(json);
  const std::optional<Stem> stem = read_stem(keys);
  const Problem p = {
      .dtype = read_half_dtype(keys),
      .batch = keys.integer("batch", 1, max_elements),
      .channels = keys.integer("channels"),
      .hidden = keys.integer(keys.has("hidden") ? "hidden" : "channels"),
      .filters = keys.integer("filters"),
      .squeeze = keys.has("squeeze") ? keys.integer("squeeze") : 0,
      .stem = stem,
      .filter = read_window(keys, "filter_size", "padding", keys.integer("stride"),
                            stem ? stem->window.out_height : keys.integer("height"),
                            stem ? stem->window.out_width : keys.integer("width")),
      .expands = keys.boolean("expand"),
      .residual = keys.boolean("residual"),
      .overlap = keys.boolean("overlap"),
      .activation = read_activation(keys),
      .squeeze_activation = keys.has("squeeze_activation")
                                ? read_named_activation(keys, squeeze_activation_key())
                                : read_activation(keys),
      .gate_activation = read_named_activation(keys, gate_activation_key()),
      .out_activation = read_named_activation(keys, out_activation_key()),
  };
  const Window& f = p.filter;
  if (!p.expands && p.hidden != p.channels)
    keys.reject("hidden",
                fmt::format("must equal channels without expand; leave it out, or use {}", p.channels));
  if (p.residual && (p.filters != p.channels || f.out_height != f.height || f.out_width != f.width)) {
    keys.reject("residual",
                fmt::format("needs an output shaped like the input, but {} x {} x {} gives {} x {} x {}",
                            f.height, f.width, p.channels, f.out_height, f.out_width, p.filters));
  }
  if (!p.gated() && keys.has("squeeze_activation"))
    keys.reject("squeeze_activation", "needs squeeze-and-excite; give squeeze a width too");
  for (const auto& [key, width] :
       {std::pair{"channels", p.channels}, {"filters", p.filters}, {"hidden", p.hidden}}) {
    check_depthwise_sizes(f, p.batch, key, width);
    check_buffer_size("a weight matrix", {{key, width}, {"hidden", p.hidden}});
  }
  if (stem) {
    check_depthwise_sizes(stem->window, p.batch, "channels", p.channels);
    check_buffer_size("the stem",
                      {{"stem_size", stem->window.taps()}, {"channels", p.channels}, {"hidden", p.hidden}});
  }
  check_buffer_size("a weight matrix", {{"squeeze", p.squeeze}, {"hidden", p.hidden}});
  return p;
}

}  // namespace tilesmith::plugin::inverted_residual
