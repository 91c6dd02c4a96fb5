#include <fmt/format.h>

#include <cmath>

#include "plugins/mlp/problem.hpp"

namespace tilesmith::plugin::mlp {
namespace {

void add_layer(std::vector<ExactValues>& buffers, const Problem& p, std::size_t layer, ExactValues weights,
               ExactValues bias) {
  weights.buffer = fmt::format("w{}", layer);
  bias.buffer = fmt::format("b{}", layer);
  buffers.push_back(weights);
  if (p.bias) buffers.push_back(bias);
}

/// With large weights, an activation that saturates is a step. A flipped unit then flips others in the next
/// layer.
std::vector<ExactValues> network_of_switches(const Problem& p) {
  constexpr double kSaturating = 512;  // Half of it still gives exactly 0 or 1 in f32.
  std::vector<ExactValues> buffers{{.buffer = "x", .low = -1, .high = 1}};
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const double size = p.is_last(i) ? 1 : kSaturating;
    // Only tanh is ever negative. With the others, a row of mostly one sign would hold its unit still.
    const bool balanced = i > 0 && !p.is_last(i) && p.activation != Activation::tanh;
    add_layer(buffers, p, i, {.low = -size, .high = size, .balanced = balanced},
              {.low = -size, .high = size, .density = 0.25});
  }
  return buffers;
}

/// For each layer, the distance between the diagonals that carry its inputs on. A layer that narrows adds
/// several inputs into each unit, as far as `growth` allows for all layers together.
std::vector<std::int64_t> diagonal_distances(const Problem& p, double growth, bool has_signs) {
  const auto terms = [&](std::size_t i, std::int64_t most) {
    return std::min((p.widths[i] + p.widths[i + 1] - 1) / p.widths[i + 1], most);
  };
  const auto fits = [&](std::int64_t most) {
    double product = 1;  // The first layer's terms may cancel, and the last one's are scaled down.
    for (std::size_t i = 0; !p.is_last(i); ++i)
      product *= std::pow(terms(i, most), i == 0 && has_signs ? 0.5 : 1);
    return product <= growth;
  };
  std::int64_t most = 1 << 12;
  while (!fits(most)) most /= 2;
  std::vector<std::int64_t> distances;
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const std::int64_t count = terms(i, p.is_last(i) ? 1 << 12 : most);
    distances.push_back(count == terms(i, INT64_MAX) ? std::min(p.widths[i], p.widths[i + 1])
                                                     : (p.widths[i] + count - 1) / count);
  }
  return distances;
}

/// On multiples of 32, silu and its like are relu. Diagonals of ones give each unit a path that relu does not
/// cut. An activation that leaks is exact only above zero, so it gets no negative value.
std::vector<ExactValues> network_of_paths(const Problem& p) {
  const bool has_signs = !has_trait(p.activation, Trait::leaks),
             keeps_integers = has_trait(p.activation, Trait::keeps_integers);
  const double step = keeps_integers || !has_signs ? 1 : 32, sign = has_signs ? -1 : 1;
  const auto layers = static_cast<double>(p.layers());
  // Both keep the values within f16.
  const std::vector<std::int64_t> distances = diagonal_distances(p, keeps_integers ? 512 : 64, has_signs);
  const double other_terms = std::pow(32, 1 / layers) - 1;
  std::vector<ExactValues> buffers{{.buffer = "x", .low = sign * step, .high = step, .density = 0.75}};
  for (std::size_t i = 0; i < p.layers(); ++i) {
    const double terms = std::ceil(static_cast<double>(p.widths[i]) / static_cast<double>(distances[i]));
    const double size = p.is_last(i) ? std::exp2(-std::ceil(std::log2(terms))) : 1;
    add_layer(buffers, p, i,
              {.low = sign * size,
               .high = size,
               .density = std::min(0.5, other_terms / static_cast<double>(p.widths[i])),
               .diagonals = distances[i]},
              {.low = step * size, .high = step * size, .density = std::min(0.5, 2 / layers)});
  }
  return buffers;
}

}  // namespace

std::vector<ExactInputs> inputs_for_every_layer(const Problem& p) {
  if (p.layers() == 1) return {};
  const bool saturates = has_trait(p.activation, Trait::saturates);
  constexpr double kLeak = 1e-6;  // silu(-32) is not quite 0.
  std::vector<ExactValues> buffers = saturates ? network_of_switches(p) : network_of_paths(p);
  if (p.epilogue.is_residual) buffers.push_back({.buffer = "residual", .low = -1, .high = 1});
  return {{.name = "the inputs that show every layer", .buffers = buffers, .atol = saturates ? 0 : kLeak}};
}

}  // namespace tilesmith::plugin::mlp
