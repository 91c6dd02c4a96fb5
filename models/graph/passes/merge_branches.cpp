#include <cmath>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"
#include "models/rounding.hpp"

namespace tilesmith::importing::graph {
namespace {

/// A term of a sum: a convolution of `source`, or that tensor itself, with its channels scaled and shifted.
struct Branch {
  TensorId source = 0;
  const Operation* convolution = nullptr;
  std::vector<ScaleAndShift> effects;

  Window window() const { return convolution != nullptr ? convolution->window : Window(); }
};

/// For a product or a sum of the first input and a constant for each channel, those constants.
std::optional<std::vector<float>> channel_constants(const Graph& graph, const Operation& operation) {
  const Formula& formula = operation.formula;
  const Shape& sides = graph.shape(operation);
  if (!operation.is_plain() || (formula.op != "*" && formula.op != "+") || formula.operations() != 1 ||
      formula.arguments[0] != Formula::input(0) || graph.tensors[operation.inputs[0].tensor].shape != sides ||
      !graph.is_whole(operation.inputs[0]))
    return std::nullopt;
  const Formula& other = formula.arguments[1];
  if (other.is_number()) return std::vector(sides[1], static_cast<float>(other.number));
  const Use& use = operation.inputs[other.variable];
  const std::optional<View> walk = use.view.along(sides, {1});
  const auto& constant = graph.tensors[use.tensor].constant;
  return constant && walk ? std::optional(constant->viewed(*walk).values) : std::nullopt;
}

/// Goes back over what only this term needs.
Branch branch_to(const Graph& graph, TensorId tensor) {
  const Operation* maker = graph.sole_reader(tensor) != nullptr ? graph.maker(tensor) : nullptr;
  const std::vector<ScaleAndShift> none(graph.tensors[tensor].shape[1]);
  if (maker == nullptr || maker->inputs.empty() ||
      graph.tensors[maker->inputs[0].tensor].dtype != graph.tensors[tensor].dtype)
    return {tensor, nullptr, none};
  if (maker->kind == Kind::convolution) return {maker->inputs[0].tensor, maker, none};
  const std::optional<std::vector<float>> constants = channel_constants(graph, *maker);
  if (!constants) return {tensor, nullptr, none};
  Branch branch = branch_to(graph, maker->inputs[0].tensor);
  for (std::size_t channel = 0; channel < none.size(); ++channel) {
    const ScaleAndShift last = effect_of(maker->formula.op[0], (*constants)[channel]);
    auto& [scale, shift] = branch.effects[channel];
    scale *= last.scale;
    shift = shift * last.scale + last.shift;
  }
  return branch;
}

/// The first tap of the `outer` window that the `inner` one reads, if it reads no others than these.
std::optional<Shape> place_within(const Window& outer, const Window& inner) {
  if (outer.stride != inner.stride) return std::nullopt;
  Shape first;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t gap = outer.padding[2 * axis] - inner.padding[2 * axis], step = outer.dilation[axis];
    if (gap < 0 || gap % step != 0 || gap + inner.reach(axis) > outer.reach(axis) ||
        (inner.size[axis] > 1 && inner.dilation[axis] != step))
      return std::nullopt;
    first.push_back(gap / step);
  }
  return first;
}

/// With its effects folded in. The weights are [filters, channels of a group, height, width].
Affine affine_of(const Branch& branch, std::int64_t group_channels) {
  const auto filters = std::ssize(branch.effects);
  Affine affine;
  if (branch.convolution != nullptr) {
    affine = branch.convolution->affine;
  } else {
    affine.weights = {{filters, group_channels, 1, 1}, std::vector<float>(filters * group_channels)};
    for (std::int64_t filter = 0; filter < filters; ++filter)
      affine.weights.values[filter * group_channels + filter % group_channels] = 1;
  }
  affine.bias.resize(filters);
  affine.fold(branch.effects);
  return affine;
}

void add_to(Affine& outer, const Affine& inner, const Shape& first) {
  const Shape &from = inner.weights.shape, &to = outer.weights.shape;
  auto weight = inner.weights.values.begin();
  for (std::int64_t plane = 0; plane < from[0] * from[1]; ++plane) {
    for (std::int64_t row = 0; row < from[2]; ++row) {
      for (std::int64_t column = 0; column < from[3]; ++column)
        outer.weights.values[(plane * to[2] + first[0] + row) * to[3] + first[1] + column] += *weight++;
    }
  }
  std::ranges::transform(outer.bias, inner.bias, outer.bias.begin(), std::plus());
}

/// False if a value would overflow, or the weights would sink towards the subnormal numbers of f16.
bool suits(const Affine& affine, const std::string& dtype) {
  const auto fits = [largest = largest_in(dtype)](float value) { return std::abs(value) <= largest; };
  const auto size = [](float value) { return std::abs(value); };
  const std::vector<float>& weights = affine.weights.values;
  const auto filters = std::ssize(affine.bias), row = std::ssize(weights) / filters;
  double peaks = 0;
  for (auto first = weights.begin(); first != weights.end(); first += row)
    peaks += size(*std::ranges::max_element(first, first + row, {}, size));
  return std::ranges::all_of(weights, fits) && std::ranges::all_of(affine.bias, fits) &&
         (dtype != "f16" || peaks >= kLeastMeanPeakInF16 * static_cast<double>(filters));
}

std::optional<Operation> merged(const Branch& outer, const Branch& inner, const Graph& graph) {
  const Operation* wide = outer.convolution;
  const std::optional<Shape> first = place_within(outer.window(), inner.window());
  if (wide == nullptr || outer.source != inner.source || !first) return std::nullopt;
  // A plain residual costs an epilogue next to nothing, and stays more exact there.
  const auto is_scaled = [](const ScaleAndShift& effect) { return effect.scale != 1; };
  if (inner.convolution != nullptr ? inner.convolution->keys != wide->keys
                                   : std::ranges::none_of(inner.effects, is_scaled))
    return std::nullopt;
  Operation both = *wide;
  const std::int64_t group_channels = wide->affine.weights.shape[1];
  both.affine = affine_of(outer, group_channels);
  add_to(both.affine, affine_of(inner, group_channels), *first);
  return suits(both.affine, graph.tensors[outer.source].dtype) ? std::optional(both) : std::nullopt;
}

}  // namespace

void merge_branches(Graph& graph) {
  for (Operation& sum : graph.operations) {
    const Tensor& output = graph.tensors[sum.output];
    const auto is_term = [&](const Use& use) {
      const Tensor& term = graph.tensors[use.tensor];
      return graph.is_whole(use) && term.shape == output.shape && term.dtype == output.dtype;
    };
    if (!sum.is_plain() || sum.formula != Formula::input(0) + Formula::input(1) || output.shape.size() != 4 ||
        !std::ranges::all_of(sum.inputs, is_term))
      continue;
    const Branch a = branch_to(graph, sum.inputs[0].tensor), b = branch_to(graph, sum.inputs[1].tensor);
    std::optional<Operation> both = merged(a, b, graph);
    if (!both) both = merged(b, a, graph);
    if (both) Graph::replace_with_maker(sum, *both);
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
