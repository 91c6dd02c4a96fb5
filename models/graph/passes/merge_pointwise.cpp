#include <algorithm>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

// Well within the pointwise plugin's limits.
constexpr std::size_t kMostMergedOperations = 60, kMostMergedInputs = 60, kMostMergedAxes = 8;

bool has_method(const Operation& operation, const std::string& method) {
  return contains(operation.inputs, method, &Use::method);
}

/// Upsampling, and then a concat with a skip connection.
bool merge_into_part(const Graph& graph, const Operation& maker, Operation& concat) {
  Use& part = concat.inputs[index_in(concat.inputs, maker.output, &Use::tensor)];
  const Use& source = maker.inputs[0];
  const std::int64_t axis = concat.axes.at(0);
  if (maker.inputs.size() != 1 || maker.has_epilogue() || source.method != "resize" ||
      std::ranges::count(concat.inputs, maker.output, &Use::tensor) != 1 || !graph.is_whole(part) ||
      part.view.shape != graph.shape(maker) || source.view.shape[axis] != part.view.shape[axis] ||
      (source.settings.contains("scales") && source.settings["scales"][axis] != 1))
    return false;
  part = {source.tensor, source.view, "part", source.settings};
  return true;
}

/// A concat that is a part of another, along the same axis.
bool merge_concats(const Graph& graph, const Operation& maker, Operation& concat) {
  const auto part = std::ranges::find(concat.inputs, maker.output, &Use::tensor);
  if (maker.has_epilogue() || maker.axes != concat.axes || !part->settings.is_null() ||
      part->view != View::dense(graph.shape(maker)) ||
      std::ranges::count(concat.inputs, maker.output, &Use::tensor) != 1 ||
      maker.inputs.size() + concat.inputs.size() > kMostMergedInputs)
    return false;
  // The formula knows a concat by its first part.
  std::vector<Formula> variables;
  const std::size_t place = part - concat.inputs.begin();
  for (std::size_t i = 0; i < concat.inputs.size(); ++i)
    variables.push_back(Formula::input(i <= place ? i : i + maker.inputs.size() - 1));
  concat.formula = concat.formula.with(variables);
  concat.inputs.insert(concat.inputs.erase(part), maker.inputs.begin(), maker.inputs.end());
  return true;
}

/// Strides cannot see through a concat, a pad or a resize. If the `copy` only reorders the axes of one, it
/// can be made in that order instead.
bool merge_transpose(Graph& graph, Operation& maker, Operation& copy) {
  const View stored = View::dense(graph.shape(maker)), walk = copy.inputs[0].view.coalesced();
  const auto place_in_walk = [&](std::int64_t axis) {
    std::size_t place = 0;
    const std::int64_t stride = stored.strides[axis];
    while (place < walk.shape.size() &&
           (stride < walk.strides[place] || stride >= walk.strides[place] * walk.shape[place]))
      ++place;
    return std::pair(stored.shape[axis] == 1 ? 0 : place, axis);
  };
  Shape order = axes_between(0, stored.shape.size());
  std::ranges::sort(order, {}, place_in_walk);
  if (stored.transposed(order).coalesced() != walk) return false;
  maker.transpose(order);
  graph.tensors[copy.output].shape = picked(stored.shape, order);
  Graph::replace_with_maker(copy, maker);
  return true;
}

/// The `maker`'s inputs as the reader's `use` of its output sees them. Empty if strides cannot say that.
std::vector<Use> seen_through(const Graph& graph, const Operation& maker, const Use& use) {
  // A reader that broadcasts would compute each value many times.
  if (!use.method.empty() ||
      (maker.formula.operations() > 1 && count_of(use.view.shape) > graph.count(use.tensor)))
    return {};
  if (graph.is_whole(use)) return maker.inputs;
  if (!maker.is_plain()) return {};
  std::vector<Use> inputs = maker.inputs;
  for (Use& input : inputs) {
    const std::optional<View> view = input.view.then(use.view);
    if (!view) return {};
    input.view = *view;
  }
  return inputs;
}

/// The variable of `use` among the `inputs`, to which it is added unless it is there.
Formula variable_of(const Use& use, std::vector<Use>& inputs) {
  const auto same = std::ranges::find_if(inputs, [&](const Use& other) {
    return use.method.empty() && other.method.empty() && other.tensor == use.tensor &&
           other.view.coalesced() == use.view.coalesced();
  });
  const std::size_t place = same - inputs.begin();
  if (same == inputs.end()) inputs.push_back(use);
  return Formula::input(place);
}

bool merge(Graph& graph, const Operation& maker, Operation& reader) {
  if (!maker.is_plain() && !reader.is_plain() &&
      (graph.shape(maker) != graph.shape(reader) ||
       (has_method(maker, "part") && has_method(reader, "part"))))
    return false;
  if (has_method(maker, "part") && std::ranges::count(reader.inputs, maker.output, &Use::tensor) > 1)
    return false;
  std::vector<Use> inputs;
  std::vector<Formula> variables;
  for (const Use& use : reader.inputs) {
    if (use.tensor != maker.output) {
      variables.push_back(variable_of(use, inputs));
      continue;
    }
    const std::vector<Use> seen = seen_through(graph, maker, use);
    if (seen.empty()) return false;
    variables.push_back(
        maker.formula.with(transformed(seen, [&](const Use& each) { return variable_of(each, inputs); })));
  }
  const Formula formula = reader.formula.with(variables);

  // Only the axes of plain inputs can be split.
  std::optional<Shape> sides = graph.shape(maker.is_plain() ? reader : maker);
  if (maker.is_plain() && reader.is_plain()) sides = common_shape(*sides, transformed(inputs, &Use::view));
  if (!sides || sides->size() > kMostMergedAxes || inputs.size() > kMostMergedInputs ||
      formula.operations() > kMostMergedOperations)
    return false;
  for (Use& use : inputs) {
    const std::optional<View> view = use.method.empty() ? use.view.reshaped(*sides) : use.view;
    if (!view) return false;
    use.view = *view;
  }
  if (!reader.has_epilogue() && reader.is_plain()) reader.name = maker.name;
  if (!maker.axes.empty()) reader.axes = maker.axes;
  reader.inputs = inputs;
  reader.formula = formula;
  graph.tensors[reader.output].shape = *sides;
  return true;
}

}  // namespace

void merge_pointwise(Graph& graph) {
  graph.fuse_pairs([&](Operation& maker, Operation& reader) {
    if (maker.kind != Kind::pointwise || reader.kind != Kind::pointwise) return false;
    if (find_in(reader.inputs, maker.output, &Use::tensor)->method == "part")
      return has_method(maker, "part") ? merge_concats(graph, maker, reader)
                                       : merge_into_part(graph, maker, reader);
    const bool is_copy = reader.is_plain() && !reader.has_epilogue();
    return merge(graph, maker, reader) || (is_copy && !maker.is_plain() && !has_method(maker, "gather") &&
                                           merge_transpose(graph, maker, reader));
  });
}

}  // namespace tilesmith::importing::graph
