#include <cmath>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"
#include "models/rounding.hpp"

namespace tilesmith::importing::graph {
namespace {

/// What the `reader` does to each channel of the `layer`, if it only scales or shifts them. Empty otherwise.
std::vector<ScaleAndShift> channel_effects(const Graph& graph, const Operation& layer,
                                           const Operation& reader) {
  const Formula& formula = reader.formula;
  if (formula.op.size() != 1 || !contains(std::string("+-*/"), formula.op[0]) || formula.operations() != 1)
    return {};
  const Formula x = Formula::input(index_in(reader.inputs, layer.output, &Use::tensor));
  const bool is_first = formula.arguments[0] == x;
  if (!is_first && formula.op != "+" && formula.op != "*") return {};
  const Formula& other = formula.arguments[is_first ? 1 : 0];
  const Shape sides = channel_sides(graph, layer);
  std::vector<float> constants(sides[1], static_cast<float>(other.number));
  if (!other.is_number()) {
    const Use& use = reader.inputs[other.variable];
    const std::optional<View> walk = use.view.along(sides, {1});
    if (!graph.tensors[use.tensor].constant || !walk) return {};
    constants = graph.tensors[use.tensor].constant->viewed(*walk).values;
  }
  return transformed(constants, [&](float constant) { return effect_of(formula.op[0], constant); });
}

/// False if the folded weights would overflow, or would sink towards the subnormal numbers of f16, as after
/// ConvNeXt's layer scale of 1e-6.
bool survives(const Affine& affine, const std::vector<ScaleAndShift>& effects, const std::string& dtype) {
  const std::size_t row = affine.weights.values.size() / effects.size();
  const double largest = largest_in(dtype);
  double before = 0, after = 0;
  for (std::size_t channel = 0; channel < effects.size(); ++channel) {
    const auto [scale, shift] = effects[channel];
    if (!(std::abs((affine.bias.empty() ? 0 : affine.bias[channel]) * scale + shift) <= largest))
      return false;
    double peak = row == 0 ? 1 : 0;
    for (std::size_t i = 0; i < row && scale != 1; ++i)
      peak = std::max<double>(peak, std::abs(affine.weights.values[channel * row + i]));
    if (!(peak * std::abs(scale) <= largest)) return false;
    before += scale == 1 ? 1 : peak;
    after += scale == 1 ? 1 : peak * std::abs(scale);
  }
  return dtype != "f16" ||
         after >= std::min(before, kLeastMeanPeakInF16 * static_cast<double>(effects.size()));
}

}  // namespace

void fold_scales(Graph& graph) {
  graph.fuse_pairs([&](Operation& layer, Operation& reader) {
    const bool has_weights =
        layer.kind == Kind::convolution || layer.is_gemm() || layer.keys.contains("epsilon");
    const std::string& dtype = graph.tensors[layer.output].dtype;
    if (!has_weights || !reads_in_order(graph, reader, layer.output) ||
        graph.tensors[reader.output].dtype != dtype)
      return false;
    const std::vector<ScaleAndShift> effects = channel_effects(graph, layer, reader);
    if (effects.empty() || !survives(layer.affine, effects, dtype)) return false;
    Affine& affine = layer.affine;
    const bool shifts = reader.formula.op == "+" || reader.formula.op == "-",
               has_bias = shifts || !affine.bias.empty();
    if (affine.weights.values.empty() && !shifts)
      affine.weights = {{std::ssize(effects)}, std::vector<float>(effects.size(), 1)};
    affine.bias.resize(effects.size());
    affine.fold(effects);
    if (!has_bias) affine.bias.clear();
    Graph::replace_with_maker(reader, layer);
    return true;
  });
}

}  // namespace tilesmith::importing::graph
