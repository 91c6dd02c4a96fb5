#include <algorithm>

#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

/// The pointwise operation that makes `tensor`, if it has one of these formulas.
const Operation* made_as(const Graph& graph, TensorId tensor, const std::vector<Formula>& formulas) {
  const Operation* maker = graph.maker(tensor);
  return maker != nullptr && maker->is_plain() && std::ranges::count(formulas, maker->formula) > 0 ? maker
                                                                                                   : nullptr;
}

const Operation* made_as_mean(const Graph& graph, TensorId tensor) {
  const Operation* maker = graph.maker(tensor);
  return maker != nullptr && maker->kind == Kind::reduction && maker->keys["kind"] == "average" ? maker
                                                                                                : nullptr;
}

/// Whether `tensor` is x - mean(x) over these axes. Gives x.
std::optional<TensorId> centred(const Graph& graph, TensorId tensor, const Shape& axes) {
  const Operation* difference = made_as(graph, tensor, {Formula::input(0) - Formula::input(1)});
  const Operation* mean = difference == nullptr ? nullptr : made_as_mean(graph, difference->inputs[1].tensor);
  if (mean == nullptr || mean->axes != axes || mean->inputs[0].tensor != difference->inputs[0].tensor)
    return std::nullopt;
  return mean->inputs[0].tensor;
}

/// The norm that equals `top / root`, if root is sqrt(mean(top ** 2) + epsilon).
std::optional<Operation> norm_of(const Graph& graph, TensorId top, TensorId root) {
  const Formula x = Formula::input(0);
  const Operation* square_root = made_as(graph, root, {call("sqrt", x)});
  const Operation* sum = square_root == nullptr ? nullptr : graph.maker(square_root->inputs[0].tensor);
  if (sum == nullptr || !sum->is_plain() || sum->formula.op != "+") return std::nullopt;
  const double epsilon = sum->formula.arguments[0].number + sum->formula.arguments[1].number;
  if (!(epsilon > 0) || made_as(graph, sum->output, {x + epsilon, epsilon + x}) == nullptr)
    return std::nullopt;
  const Operation* mean = made_as_mean(graph, sum->inputs[0].tensor);
  const Operation* square =
      mean == nullptr ? nullptr : made_as(graph, mean->inputs[0].tensor, {x * x, call("**", x, 2)});
  if (square == nullptr || graph.shape(*sum) != graph.shape(*mean)) return std::nullopt;
  // Models often subtract the mean twice, once for the variance and once for the result.
  const TensorId squared = square->inputs[0].tensor;
  const std::optional<TensorId> source = centred(graph, top, mean->axes);
  if (source ? source != centred(graph, squared, mean->axes) : squared != top) return std::nullopt;
  return Operation{.kind = Kind::norm,
                   .inputs = {graph.whole(source.value_or(top))},
                   .axes = mean->axes,
                   .keys = {{"kind", source ? "layer" : "rms"}, {"epsilon", epsilon}}};
}

std::optional<Operation> norm_ending_in(const Graph& graph, const Operation& last) {
  const Formula x = Formula::input(0), y = Formula::input(1);
  if (!last.is_plain()) return std::nullopt;
  if (last.formula == x / y) return norm_of(graph, last.inputs[0].tensor, last.inputs[1].tensor);
  for (std::size_t place = 0; place < 2 && last.formula == x * y; ++place) {
    if (const Operation* inverse = made_as(graph, last.inputs[place].tensor, {1 / x}))
      return norm_of(graph, last.inputs[1 - place].tensor, inverse->inputs[0].tensor);
  }
  return std::nullopt;
}

/// A 16-bit model widens a norm's input, and narrows its result. The plugin computes in f32 without that.
std::optional<Operation> norm_between_casts(const Graph& graph, const Operation& last) {
  const auto before_cast = [&](TensorId tensor) {
    const Operation* cast = made_as(graph, tensor, {Formula::input(0)});
    return cast != nullptr && graph.is_whole(cast->inputs[0]) ? cast->inputs[0].tensor : tensor;
  };
  const Operation* wide = graph.maker(before_cast(last.output));
  if (wide == &last || wide == nullptr || wide->kind != Kind::norm) return std::nullopt;
  const TensorId x = before_cast(wide->inputs[0].tensor);
  if (graph.tensors[x].dtype != graph.tensors[last.output].dtype) return std::nullopt;
  Operation norm = *wide;
  norm.inputs = {graph.whole(x)};
  return norm;
}

}  // namespace

void find_norms(Graph& graph) {
  for (Operation& last : graph.operations) {
    std::optional<Operation> norm = norm_ending_in(graph, last);
    if (!norm) norm = norm_between_casts(graph, last);
    if (!norm || graph.tensors[norm->inputs[0].tensor].shape != graph.shape(last)) continue;
    norm->name = last.name;
    norm->output = last.output;
    last = *std::move(norm);
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
