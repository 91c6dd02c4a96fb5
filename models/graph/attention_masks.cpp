// Splits what a model adds to its scores into what the plugin has: a causal mask, a mask of keys, and a bias.

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "core/base/lists.hpp"
#include "models/graph/attention.hpp"

namespace tilesmith::importing::graph {
namespace {

enum Axis : std::int64_t { kBatch, kHead, kQuery, kKey };
const Shape kMaskAxes{kBatch, kKey};

/// Writes a bias over the tensors that it is first made from.
class Inliner {
 public:
  Inliner(const Graph& graph, const Shape& sides) : graph_(graph), sides_(sides) {}

  ScoreBias run(const ScoreBias& bias) && {
    result_.formula = inlined(bias.formula, bias.inputs);
    return std::move(result_);
  }

 private:
  Formula inlined(const Formula& formula, const std::vector<Use>& inputs) {
    return formula.with(transformed(inputs, [&](const Use& use) { return inlined(use); }));
  }

  Formula inlined(const Use& use) {
    const Operation* maker = graph_.maker(use.tensor);
    const bool is_mask =
        maker != nullptr && maker->formula.is_comparison() && use.view.along(sides_, kMaskAxes);
    if (maker != nullptr && (maker->kind == Kind::view || (maker->is_plain() && !is_mask && budget_-- > 0))) {
      std::vector<Use> inputs;
      for (const Use& input : maker->inputs) {
        if (const auto view = input.view.then(use.view); view && view->refined(sides_))
          inputs.push_back({input.tensor, *view});
      }
      if (inputs.size() == maker->inputs.size()) return inlined(maker->formula, inputs);
    }
    const auto same = std::ranges::find_if(result_.inputs, [&](const Use& other) {
      return other.tensor == use.tensor && other.view.coalesced() == use.view.coalesced();
    });
    return same == result_.inputs.end() ? result_.read(use) : Formula::input(same - result_.inputs.begin());
  }

  const Graph& graph_;
  const Shape& sides_;
  int budget_ = 24;  ///< Operations, so that the result stays one small formula.
  ScoreBias result_;
};

/// Whether the formula only scales and shifts the variable, and chooses by whether such a value is 0.
bool is_linear_in(const Formula& formula, std::size_t variable) {
  if (formula.op.empty() || !formula.uses(variable)) return true;
  const std::vector<Formula>& arguments = formula.arguments;
  if (!std::ranges::all_of(arguments, [&](const Formula& each) { return is_linear_in(each, variable); }))
    return false;
  if (formula.op == "==" || formula.op == "!=") return arguments[1] == Formula(0);
  if (formula.op == "/") return !arguments[1].uses(variable);
  return formula.op == "+" || formula.op == "-" || formula.op == "if" ||
         (formula.op == "*" && arguments[0].uses(variable) != arguments[1].uses(variable));
}

bool hides(float bias) {
  return bias <= kHidingBias;
}

/// Makes each value that hides a key -inf. False if a query would see only such keys, since the model then
/// weighs them after all.
bool hide_keys(Array& table) {
  const std::size_t keys = table.shape[kKey];
  for (std::size_t first = 0; first < table.values.size(); first += keys) {
    const std::span row = std::span(table.values).subspan(first, keys);
    const float most = std::ranges::max(row);
    if (!(most > kHidingBias / 2) && most != -HUGE_VALF) return false;
    std::ranges::replace_if(row, hides, -HUGE_VALF);
  }
  return true;
}

/// If the table hides every later key, it gets the last query's values there, and the result is true.
bool remove_causal_mask(Array& table) {
  const std::int64_t length = table.shape[kQuery], keys = table.shape[kKey];
  const auto later_keys = [&](std::int64_t row) {
    return std::span(table.values).subspan(row * keys, keys).last(length - 1 - row % length);
  };
  if (length == 1 || length > keys) return false;
  const std::int64_t rows = count_of(table.shape) / keys;
  for (std::int64_t row = 0; row < rows; ++row) {
    if (!std::ranges::all_of(later_keys(row), hides)) return false;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto end_of_matrix = table.values.begin() + (row / length + 1) * length * keys;
    std::ranges::copy(end_of_matrix - std::ssize(later_keys(row)), end_of_matrix, later_keys(row).begin());
  }
  return true;
}

/// Shortens an axis to 1 if the values do not change along it.
void drop_if_even(Array& table, Axis axis) {
  Shape fewer = table.shape;
  fewer[axis] = 1;
  Array first = table.viewed({fewer, View::dense(table.shape).strides});
  if (first.viewed(View::broadcast(fewer, table.shape)).values == table.values) table = std::move(first);
}

Json names_of(const Shape& axes) {
  return transformed(axes, [](std::int64_t axis) {
    return std::array{"batch", "head", "query", "key"}[axis];
  });
}

class Masks {
 public:
  Masks(Builder& build, const ScoreBias& bias, const Shape& sides, Operation& operation)
      : build_(build), bias_(Inliner(build.graph(), sides).run(bias)), sides_(sides), operation_(operation) {}

  bool add() {
    if (!std::ranges::all_of(bias_.inputs,
                             [&](const Use& use) { return use.view.refined(sides_).has_value(); }))
      return false;
    std::vector<std::size_t> computed;
    for (std::size_t place = 0; place < bias_.inputs.size(); ++place) {
      if (!is_constant(bias_.inputs[place])) computed.push_back(place);
    }
    if (computed.empty()) return add_table(table_at(0));
    return (computed.size() == 1 && add_key_mask(computed[0])) || add_computed_bias();
  }

 private:
  bool is_constant(const Use& use) const { return build_.values(use.tensor) != nullptr; }

  /// The keys, and the axes along which some input changes.
  Shape axes_of_inputs(bool only_constants) const {
    Shape axes;
    for (const Axis axis : {kBatch, kHead, kQuery}) {
      Shape others = axes_between(0, sides_.size());
      std::erase(others, axis);
      if (std::ranges::any_of(bias_.inputs, [&](const Use& use) {
            return (!only_constants || is_constant(use)) && !use.view.along(sides_, others);
          }))
        axes.push_back(axis);
    }
    axes.push_back(kKey);
    return axes;
  }

  /// The bias where every input but the constants has this `value`. An axis that it lacks has a size of 1.
  Array table_at(float value) const {
    const Shape axes = axes_of_inputs(/*only_constants=*/true);
    Shape shape(sides_.size(), 1);
    for (const std::int64_t axis : axes) shape[axis] = sides_[axis];
    const auto variables = transformed(bias_.inputs, [&](const Use& use) {
      return is_constant(use) ? build_.values(use.tensor)->viewed(use.view.along(sides_, axes).value()).values
                              : std::vector<float>(count_of(shape), value);
    });
    const std::vector<double> values = bias_.formula.evaluate(variables, count_of(shape));
    return {shape, {values.begin(), values.end()}};
  }

  bool add_table(Array table) {
    if (!hide_keys(table)) return false;
    if (remove_causal_mask(table)) operation_.keys["causal"] = true;
    if (std::ranges::all_of(table.values, [](float value) { return value == 0; })) return true;
    for (const Axis axis : {kBatch, kHead, kQuery}) drop_if_even(table, axis);
    Shape axes{kHead, kQuery, kKey};
    std::erase_if(axes, [&](std::int64_t axis) { return table.shape[axis] == 1 && axis != kKey; });
    operation_.keys["bias"] = names_of(axes);
    if (table.shape[kBatch] > 1) {
      operation_.keys["bias_period"] = table.shape[kBatch];
      axes.insert(axes.begin(), kBatch);
    }
    operation_.affine.weights = {picked(table.shape, axes), std::move(table.values)};
    return true;
  }

  /// If this input only tells whether each key is hidden. An integer that the model scales and adds, as in
  /// (1 - mask) * -10000, is taken to be 0 or 1.
  bool add_key_mask(std::size_t place) {
    const Use& use = bias_.inputs[place];
    const Graph& graph = build_.graph();
    const Operation* maker = graph.maker(use.tensor);
    const std::optional<View> walk = use.view.along(sides_, kMaskAxes);
    if (!walk || !((maker != nullptr && maker->formula.is_comparison()) ||
                   (graph.tensors[use.tensor].is_integer() && is_linear_in(bias_.formula, place))))
      return false;
    // A formula that tests an integer may set 1 apart from 0 and from the rest, as for a padding token.
    const bool singles_out_one =
        graph.tensors[use.tensor].is_integer() &&
        bias_.formula.any_of([](const Formula& part) { return part.is_comparison(); }) &&
        table_at(2).values == table_at(0).values;
    for (const bool shows : {true, false}) {
      if (!std::ranges::all_of(table_at(shows ? 0 : 1).values, hides) || !add_table(table_at(shows ? 1 : 0)))
        continue;
      const Formula is_shown = singles_out_one ? call(shows ? "==" : "!=", Formula::input(0), 1)
                                               : call(shows ? ">" : "<=", Formula::input(0), 0);
      add_input("mask", build_.in_type("u8", [&] {
        return build_.add({.inputs = {{use.tensor, *walk}}, .formula = is_shown}, walk->shape);
      }));
      return true;
    }
    return false;
  }

  /// A step with a huge number in its formula could not be verified, so those become inputs.
  Formula without_huge_numbers(Formula formula) {
    if (formula.is_number() && !(std::abs(formula.number) < -kHidingBias))
      return bias_.read(
          {build_.constant({{}, {static_cast<float>(formula.number)}}), View::broadcast({}, sides_)});
    for (Formula& argument : formula.arguments) argument = without_huge_numbers(argument);
    return formula;
  }

  bool add_computed_bias() {
    constexpr std::size_t kMostAxes = 8;
    Operation sum{.formula = without_huge_numbers(bias_.formula)};
    Shape axes = axes_of_inputs(/*only_constants=*/false);
    if (axes.front() != kBatch) axes.insert(axes.begin(), kBatch);
    for (const Use& use : bias_.inputs)
      sum.inputs.push_back({use.tensor, use.view.along(sides_, axes).value()});
    const std::optional<Shape> shape =
        common_shape(picked(sides_, axes), transformed(sum.inputs, &Use::view));
    if (!shape || shape->size() > kMostAxes) return false;
    for (Use& use : sum.inputs) use.view = use.view.reshaped(*shape).value();
    operation_.keys["bias"] = names_of(axes);
    add_input("bias", sum.has_epilogue() ? build_.add(sum, *shape)
                                         : build_.view(sum.inputs[0].tensor, sum.inputs[0].view));
    return true;
  }

  void add_input(const std::string& buffer, TensorId tensor) {
    if (buffer == "mask") operation_.keys["mask"] = true;
    operation_.inputs.push_back({tensor, View::dense(build_.shape(tensor)), buffer});
  }

  Builder& build_;
  ScoreBias bias_;
  const Shape& sides_;
  Operation& operation_;
};

}  // namespace

bool add_masks(Builder& build, const ScoreBias& bias, const Shape& sides, Operation& operation) {
  return Masks(build, bias, sides, operation).add();
}

}  // namespace tilesmith::importing::graph
