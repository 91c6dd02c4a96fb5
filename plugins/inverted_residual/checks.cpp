#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {

std::vector<Argument> arguments(const Problem& p) {
  const Window& f = p.filter;
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                p.stem ? p.stem->input(p.dtype, p.channels)
                                       : images_argument("x", p.dtype, f.height, f.width, p.channels, "in")};
  // Whole numbers stay exact. Other values must stay small, or their errors would hide a lost term.
  const double terms = p.has_whole_values() ? 64 : 4;
  if (p.expands) add_weights(args, p.dtype, "expand", {p.hidden, p.expand_terms()}, std::nullopt, terms);
  add_weights(args, p.dtype, "depthwise", {p.hidden, f.size, f.size},
              p.expands ? std::optional(p.activation) : std::nullopt, terms);
  if (p.gated()) {
    add_weights(args, p.dtype, "squeeze", {p.squeeze, p.hidden}, p.activation, 1);
    add_weights(args, p.dtype, "excite", {p.hidden, p.squeeze}, p.squeeze_activation, 1);
  }
  add_weights(args, p.dtype, "project", {p.filters, p.hidden}, p.activation, terms);
  args.push_back(images_argument("y", p.dtype, f.out_height, f.out_width, p.filters, "out"));
  return args;
}

Tolerance tolerance_of(const Problem& p) {
  std::vector<HiddenLayer> hidden = {{p.hidden, p.filter.taps()}};
  if (p.expands) hidden.push_back({p.hidden, p.expand_terms()});
  // A gate's slope is at most a quarter, so the squeeze counts like a layer that is 16 times as wide.
  if (p.gated()) append(hidden, {{p.hidden, p.squeeze}, {16 * p.squeeze, p.hidden}});
  return block_tolerance(p.dtype, hidden, p.hidden);
}

/// Every sum is a multiple of a step at which the activation is exact: silu and its like are relu there, and
/// one that saturates is a switch. No tap is zero, and diagonals lead each hidden channel to the output.
std::vector<ExactInputs> inputs_for_every_tap(const Problem& p) {
  const bool is_whole = has_trait(p.activation, Trait::keeps_integers),
             leaks = has_trait(p.activation, Trait::leaks);
  const bool switches = !is_whole && has_trait(p.activation, Trait::saturates);
  const double sign = leaks ? 1 : -1;  // One that leaks is exact only above zero.
  const double step = is_whole || leaks || switches ? 1 : 32, weight = switches ? 512 : 1;

  std::vector<ExactValues> buffers = {{.buffer = "x", .low = sign * step, .high = step, .density = 0.75}};
  const auto add_layer = [&](const std::string& layer, double size, double bias, double density,
                             std::int64_t diagonals) {
    buffers.push_back({.buffer = layer + "_w",
                       .low = sign * size,
                       .high = size,
                       .density = density,
                       .diagonals = diagonals});
    buffers.push_back({.buffer = layer + "_bias", .low = bias, .high = bias, .density = 0.5});
  };
  const auto sparse = [](std::int64_t sum_length) { return std::min(0.5, 2 / real(sum_length)); };
  if (p.expands)
    add_layer("expand", weight, step * weight, sparse(p.expand_terms()),
              std::min(p.expand_terms(), p.hidden));
  add_layer("depthwise", weight, step * weight, 1, 0);
  if (p.gated()) {
    // A mean is never exact, so the gates follow from the biases alone. They are 0, a half or 1.
    add_layer("squeeze", 1, 512, 0, 0);
    buffers.push_back({.buffer = "excite_w", .low = -512, .high = 512, .density = sparse(p.squeeze) / 2});
    buffers.push_back({.buffer = "excite_bias", .low = 512, .high = 512, .density = 0.75});
  }
  const double scale = std::exp2(-std::ceil(std::log2(real(ceil_div(p.hidden, p.filters))))) / step;
  add_layer("project", scale, 1, sparse(p.hidden), std::min(p.hidden, p.filters));
  constexpr double leak = 1e-6;  // silu(-32) is not quite 0.
  return {{.name = "the inputs that show every tap",
           .buffers = buffers,
           .atol = is_whole || switches ? 0 : leak}};
}

}  // namespace tilesmith::plugin::inverted_residual
