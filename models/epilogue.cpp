#include <algorithm>
#include <cmath>

#include "core/base/error.hpp"
#include "models/site.hpp"

namespace tilesmith::importing {
namespace {

/// Whether `name` is a constant with one value, or one for each channel of `shape` once it is broadcast.
bool is_per_channel(const Network& network, const std::string& name, const Shape& shape, std::size_t axis) {
  if (!network.is_constant(name)) return false;
  const Shape& own = *network.tensor(name).shape;
  const std::size_t from_end = shape.size() - axis;
  return own.size() <= shape.size() &&
         (count_of(own) == 1 || (count_of(own) == shape[axis] && own.size() >= from_end &&
                                 own[own.size() - from_end] == shape[axis]));
}

bool is_plain_batch_norm(const Network& network, const Node& node, const Shape& shape, std::size_t axis) {
  bool fits = node.op == "BatchNormalization" && axis == 1 && node.number("training_mode", 0) == 0;
  for (std::size_t i = 1; fits && i < 5; ++i)
    fits = network.is_constant(node.input(i)) && *network.tensor(node.input(i)).shape == Shape{shape[1]};
  return fits;
}

/// What a node does to each channel. `operand` is the constant of an Add, Sub, Mul or Div.
std::vector<ScaleAndShift> effects_of(const Network& network, const Node& node, const std::string& operand,
                                      std::size_t channels) {
  static const std::map<std::string, char> signs{{"Add", '+'}, {"Sub", '-'}, {"Mul", '*'}, {"Div", '/'}};
  std::vector<std::vector<float>> constants;
  for (const std::string& name :
       operand.empty() ? std::vector(node.inputs.begin() + 1, node.inputs.begin() + 5) : std::vector{operand})
    constants.push_back(network.constant(name).values);
  if (operand.empty()) return batch_norm_effects(node, constants);
  std::vector<ScaleAndShift> effects;
  for (std::size_t channel = 0; channel < channels; ++channel)
    effects.push_back(effect_of(signs.at(node.op), constants[0][channel % constants[0].size()]));
  return effects;
}

/// Infinite weights would sum to NaN, where the model has an infinity.
bool has_finite_scales(const Network& network, const Node& node, const std::string& operand) try {
  const auto count = count_of(*network.tensor(operand.empty() ? node.input(1) : operand).shape);
  return std::ranges::all_of(effects_of(network, node, operand, count),
                             [](const ScaleAndShift& effect) { return std::isfinite(effect.scale); });
} catch (const InputError&) {
  return true;  // External values need be there only when the weights are written.
}

/// False if the next node is no scale or shift that the layer can take.
bool fuse_affine(const Network& network, Site& site, const Shape& shape, std::size_t axis) {
  const Node* node = network.sole_reader(site.output);
  if (node == nullptr) return false;
  const bool is_first = node->input(0) == site.output,
             shifts = node->op == "Add" || (node->op == "Sub" && is_first);
  const bool scales = node->op == "Mul" || (node->op == "Div" && is_first);
  const std::string operand = shifts || scales ? node->input(is_first ? 1 : 0) : "";
  if (operand.empty() ? !is_plain_batch_norm(network, *node, shape, axis)
                      : !is_per_channel(network, operand, shape, axis)) {
    if (shifts) site.refused[node] = "it adds more than a bias to a layer's output";
    if (node->number("training_mode", 0) != 0) site.refused[node] = "it is in training mode";
    return false;
  }
  if (site.weights.empty()) {
    site.refused[node] = "the product before it has no stored weights to fold it into";
    return false;
  }
  if (!shifts && !has_finite_scales(network, *node, operand)) {
    site.refused[node] = "it scales by an infinity or a NaN, which weights cannot take";
    return false;
  }
  site.weights.back() = [before = site.weights.back(), &network, node, operand] {
    Affine affine = before();
    affine.fold(effects_of(network, *node, operand, affine.bias.size()));
    return affine;
  };
  if (!scales) site.keys["bias"] = true;
  site.fused[node] = shifts ? "bias" : "folded into the weights";
  site.output = node->output();
  return true;
}

}  // namespace

std::vector<ScaleAndShift> batch_norm_effects(const Node& node,
                                              const std::vector<std::vector<float>>& statistics) {
  std::vector<ScaleAndShift> effects;
  for (std::size_t channel = 0; channel < statistics[0].size(); ++channel) {
    const auto at = [&](std::size_t i) -> double { return statistics[i][channel]; };
    const double scale = at(0) / std::sqrt(at(3) + node.number("epsilon", 1e-5));
    effects.push_back({scale, at(1) - scale * at(2)});
  }
  return effects;
}

const Shape& known_shape(const Network& network, const std::string& name) {
  const Tensor& tensor = network.tensor(name);
  if (!tensor.shape)
    throw LeftAlone("the shape of '" + name + "' could not be inferred" +
                    (tensor.why_no_shape.empty() ? "" : ": " + tensor.why_no_shape));
  return *tensor.shape;
}

const Shape& usable_shape(const Network& network, const std::string& name) {
  const Shape& shape = known_shape(network, name);
  if (network.tensor(name).dtype.empty()) throw LeftAlone("'" + name + "' is not of f32, f16 or bf16");
  const auto is_usable = [](std::int64_t side) { return side > 0 && side <= 1 << 30; };
  if (!std::ranges::all_of(shape, is_usable) || count_of(shape) > std::int64_t{1} << 44)
    throw LeftAlone("'" + name + "' is empty, or too large");
  return shape;
}

void fuse_activation(const Network& network, Site& site) {
  const auto match = match_activation(network, site.output, site.refused);
  if (!match) return;
  site.keys["activation"] = match->name;
  for (const Node* node : match->nodes) site.fused[node] = match->name;
  site.output = match->output;
}

void fuse_epilogue(const Network& network, Site& site, std::size_t axis) {
  const Shape& shape = usable_shape(network, site.output);
  while (axis < shape.size() && fuse_affine(network, site, shape, axis)) {
  }
  fuse_activation(network, site);
}

}  // namespace tilesmith::importing
