#include <algorithm>

#include "core/base/lists.hpp"
#include "models/graph/attention.hpp"

namespace tilesmith::importing::graph {
namespace {

/// Between the first product and the softmax. It bounds the search, which forks at each sum.
constexpr int kMostSteps = 12;

/// scale * (queries * keys) + bias.
struct Scores {
  Builder::Factors factors;
  double scale = 1;
  ScoreBias bias;
  /// The most that stands in the place of a score. Adding it is the same only while it hides that score.
  double fill = -HUGE_VAL;
};

/// The largest value of a number, or of a constant input of the `operation`.
double largest_of(const Graph& graph, const Operation& operation, const Formula& formula) {
  if (formula.is_number()) return formula.number;
  const auto& constant = graph.tensors[operation.inputs[formula.variable].tensor].constant;
  return constant ? std::ranges::max(constant->values) : HUGE_VAL;
}

/// Applies the `operation`, whose variable x stands for the `scores`. False if the result has another form.
bool apply(const Graph& graph, const Operation& operation, const Formula& x, Scores& scores) {
  const Formula& formula = operation.formula;
  const std::vector<Formula>& arguments = formula.arguments;
  ScoreBias& bias = scores.bias;
  const auto read = [&](const Formula& leaf) {
    return leaf.is_number() ? leaf : bias.read(operation.inputs[leaf.variable]);
  };
  if (const std::optional<double> factor = formula.factor_of(x)) {
    scores.scale *= *factor;
    scores.fill *= *factor;
    if (*factor != 1 && bias.formula != Formula(0)) bias.formula = bias.formula * *factor;
    return *factor > 0;
  }
  if (formula.operations() != 1 || std::ranges::count(arguments, x) != 1) return false;
  const std::size_t place = index_in(arguments, x);
  if (formula.op == "+" || (formula.op == "-" && place == 0)) {
    const Formula term = read(arguments[1 - place]);
    bias.add(formula.op == "+" ? term : -1 * term);
    return true;
  }
  // Some models keep a sum of masks from overflowing so.
  if (formula.op == "max") return largest_of(graph, operation, arguments[1 - place]) <= kHidingBias;
  if (formula.op != "if" || place == 0) return false;
  scores.fill = std::max(scores.fill, largest_of(graph, operation, arguments[3 - place]));
  const Formula condition = read(arguments[0]), fill = read(arguments[3 - place]);
  bias.formula =
      place == 1 ? call("if", condition, bias.formula, fill) : call("if", condition, fill, bias.formula);
  return true;
}

std::optional<Scores> scores_in(const Builder& build, TensorId tensor, int steps) {
  const Graph& graph = build.graph();
  if (const auto factors = build.factors(tensor)) return Scores{*factors};
  const Operation* maker = graph.maker(tensor);
  if (steps == 0 || maker == nullptr || (maker->kind != Kind::view && !maker->is_plain()))
    return std::nullopt;
  for (std::size_t place = 0; place < maker->inputs.size(); ++place) {
    if (!graph.is_whole(maker->inputs[place])) continue;
    std::optional<Scores> scores = scores_in(build, maker->inputs[place].tensor, steps - 1);
    if (scores && apply(graph, *maker, Formula::input(place), *scores)) return scores;
  }
  return std::nullopt;
}

/// The maker of these elements in this order, before any reshapes and casts.
const Operation* first_maker(const Graph& graph, TensorId tensor) {
  const Use source = graph.source(graph.whole(tensor), [](double by) { return by == 1; });
  return graph.is_whole(source) ? graph.maker(source.tensor) : nullptr;
}

/// Looks past `0 if isnan(x) else x`, with which PyTorch gives zeros to a query that sees no key.
const Operation* unguarded(const Graph& graph, const Operation* guard) {
  const Formula x = Formula::input(0);
  if (guard == nullptr || !guard->is_plain() || guard->formula != call("if", x, 0, Formula::input(1)) ||
      !graph.is_whole(guard->inputs[0]) || !graph.is_whole(guard->inputs[1]))
    return guard;
  const Operation* test = first_maker(graph, guard->inputs[0].tensor);
  return test != nullptr && test->is_plain() && test->formula == call("!=", x, x) &&
                 test->inputs[0].tensor == guard->inputs[1].tensor
             ? first_maker(graph, guard->inputs[1].tensor)
             : guard;
}

/// The axes before the last two, of the product of these.
Shape matrices_of(Shape left, Shape right) {
  left.resize(left.size() - 2);
  right.resize(right.size() - 2);
  return broadcast_shape({left, right});
}

/// Walks the matrices of `tensor`, broadcast to these `sides`.
Use spread(const Builder& build, TensorId tensor, Shape sides) {
  const Shape own = build.shape(tensor);
  sides.insert(sides.end(), own.end() - 2, own.end());
  return {tensor, View::broadcast(own, sides)};
}

}  // namespace

std::optional<Attention> find_attention(const Builder& build, TensorId weights, TensorId values) {
  const Graph& graph = build.graph();
  const Operation* softmax = unguarded(graph, first_maker(graph, weights));
  if (softmax == nullptr || softmax->kind != Kind::norm || softmax->keys["kind"] != "softmax")
    return std::nullopt;
  const std::optional<Scores> scores = scores_in(build, softmax->inputs[0].tensor, kMostSteps);
  if (!scores || !(scores->fill <= kHidingBias)) return std::nullopt;

  const auto [queries, keys] = scores->factors;
  const Shape q = build.shape(queries), k = build.shape(keys), p = build.shape(weights),
              v = build.shape(values);
  const Shape first = matrices_of(q, k), second = matrices_of(p, v), &sides = graph.shape(*softmax);
  const std::int64_t length = q[q.size() - 2], key_length = k.back();
  if (count_of(first) != count_of(second) || p[p.size() - 2] != length || p.back() != key_length ||
      count_of(picked(sides, softmax->axes)) != key_length ||
      count_of(sides, softmax->axes.front(), sides.size()) != key_length)
    return std::nullopt;

  Attention attention{.q = spread(build, queries, first),
                      .k = spread(build, keys, first),
                      .v = spread(build, values, second),
                      .matrices = count_of(first),
                      .heads = second.size() > 1 ? second.back() : 1,
                      .length = length,
                      .key_length = key_length,
                      .head_size = q.back(),
                      .value_size = v.back(),
                      .scale = scores->scale,
                      .bias = scores->bias};
  View& columns = attention.k.view;
  std::iter_swap(columns.shape.end() - 1, columns.shape.end() - 2);
  std::iter_swap(columns.strides.end() - 1, columns.strides.end() - 2);
  return attention;
}

}  // namespace tilesmith::importing::graph
