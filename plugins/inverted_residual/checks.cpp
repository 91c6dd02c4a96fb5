#include <cmath>

#include "plugins/common/precision.hpp"
#include "plugins/inverted_residual/problem.hpp"

namespace tilesmith::plugin::inverted_residual {
namespace {

bool has_whole_values(const Problem& p) {
  return has_trait(p.activation, Trait::keeps_integers) && !p.gated();
}

/// Adds a layer's weights and biases. Its sums have a variance near 1 on random inputs. In the exact check they
/// have about `terms` terms, unless all values are whole numbers and need not stay small.
void add_weights(std::vector<Argument>& args, const Problem& p, const std::string& layer, std::vector<Expr> shape,
                 std::int64_t sum_length, bool follows_activation, double terms) {
  // The rectifiers drop half of the variance, which the weights make up for.
  const double gain = has_trait(p.activation, Trait::rectifies) ? 6 : 3, length = real(sum_length);
  const std::int64_t outputs = std::get<std::int64_t>(shape.front());
  args.push_back({.name = layer + "_w",
                  .type = storage_of(p.dtype),
                  .shape = std::move(shape),
                  .magnitude = follows_activation ? std::sqrt(gain / length) : weight_magnitude(sum_length),
                  .density = std::min(0.5, (has_whole_values(p) ? 64 : terms) / length),
                  .weights = true});
  args.push_back(bias_argument(layer + "_bias", true, p.dtype, outputs));
}

}  // namespace

std::vector<Argument> arguments(const Problem& p) {
  const Depthwise& f = p.filter;
  std::vector<Argument> args = {{.name = "batch", .type = "i64", .value = "batch"},
                                images_argument("x", p.dtype, f.height, f.width, p.channels, "in")};
  if (p.expands) add_weights(args, p, "expand", {p.hidden, p.channels}, p.channels, false, 4);
  add_weights(args, p, "depthwise", {p.hidden, f.size, f.size}, f.taps(), p.expands, 4);
  if (p.gated()) {
    add_weights(args, p, "squeeze", {p.squeeze, p.hidden}, p.hidden, true, 1);
    add_weights(args, p, "excite", {p.hidden, p.squeeze}, p.squeeze, true, 1);
  }
  add_weights(args, p, "project", {p.filters, p.hidden}, p.hidden, true, 4);
  args.push_back(images_argument("y", p.dtype, f.out_height, f.out_width, p.filters, "out"));
  return args;
}

Tolerance block_tolerance(const Problem& p) {
  // As in the mlp: the least error in a hidden sum can tip its rounding, and that counts most where few values
  // lead to an output, since their weights are large.
  double variance = 0;
  const auto add_rounding = [&](std::int64_t values, std::int64_t sum_length) {
    const double tipped = unit_roundoff(p.dtype) * (8 + 32 / std::sqrt(real(values)));
    variance += std::pow(tipped + 2 * sum_error(p.dtype, sum_length), 2);
  };
  if (p.expands) add_rounding(p.hidden, p.channels);
  add_rounding(p.hidden, p.filter.taps());
  if (p.gated()) {
    add_rounding(p.hidden, p.squeeze);
    add_rounding(16 * p.squeeze, p.hidden);  // A gate's slope is at most a quarter.
  }
  Tolerance tolerance = sum_tolerance(p.dtype, p.dtype, p.hidden);
  tolerance.atol += std::sqrt(variance);
  tolerance.rtol += std::sqrt(variance) / 2;
  return tolerance;
}

std::optional<Tolerance> exact_block_tolerance(const Problem& p) {
  if (has_whole_values(p)) return std::nullopt;
  // Hidden values are then not integers, and can be several times as large as on random inputs.
  const Tolerance tolerance = block_tolerance(p);
  return Tolerance{.rtol = tolerance.rtol, .atol = 4 * tolerance.atol};
}

/// Every sum is a multiple of a step at which the activation is exact: silu and its like are relu there, and
/// one that saturates is a switch. No tap is zero, and diagonals lead each hidden channel to the output.
std::vector<ExactInputs> inputs_for_every_tap(const Problem& p) {
  const bool is_whole = has_trait(p.activation, Trait::keeps_integers), leaks = has_trait(p.activation, Trait::leaks);
  const bool switches = !is_whole && has_trait(p.activation, Trait::saturates);
  const double sign = leaks ? 1 : -1;  // One that leaks is exact only above zero.
  const double step = is_whole || leaks || switches ? 1 : 32, weight = switches ? 512 : 1;

  std::vector<ExactValues> buffers = {{.buffer = "x", .low = sign * step, .high = step, .density = 0.75}};
  const auto add_layer = [&](const std::string& layer, double size, double bias, double density, std::int64_t diagonals) {
    buffers.push_back({.buffer = layer + "_w", .low = sign * size, .high = size, .density = density, .diagonals = diagonals});
    buffers.push_back({.buffer = layer + "_bias", .low = bias, .high = bias, .density = 0.5});
  };
  const auto sparse = [](std::int64_t sum_length) { return std::min(0.5, 2 / real(sum_length)); };
  if (p.expands) add_layer("expand", weight, step * weight, sparse(p.channels), std::min(p.channels, p.hidden));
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
  return {{.name = "the inputs that show every tap", .buffers = buffers, .atol = is_whole || switches ? 0 : leak}};
}

}  // namespace tilesmith::plugin::inverted_residual
