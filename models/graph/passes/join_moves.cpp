#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

constexpr std::int64_t kMostElements = 1 << 24;  // Their places are counted in floats.
constexpr std::int64_t kShortestRun = 16;        // Shorter ones would make the loads narrow.

/// For some tensors, where in the first of a chain each of their elements comes from.
using Places = std::map<TensorId, Array>;

/// The same for the operation's variable that reads `tensor`. Nothing unless there is one such variable,
/// which only moves elements, and every other variable is plain.
std::optional<Array> moved(const Graph& graph, const Operation& operation, TensorId tensor,
                           const Places& known) {
  const Shape& sides = graph.shape(operation);
  const std::size_t first = index_in(operation.inputs, tensor, &Use::tensor);
  const Use& lead = operation.inputs[first];
  std::vector<Array> parts;
  for (std::size_t place = 0; place < operation.inputs.size(); ++place) {
    const Use& use = operation.inputs[place];
    if (use.method == "part" ? lead.method == "part" && use.settings.is_null() && known.contains(use.tensor)
                             : place == first && (use.method.empty() || use.method == "gather")) {
      parts.push_back(known.at(use.tensor).viewed(use.view));
    } else if (use.method == "indices" ? place != first + 1 || !graph.tensors[use.tensor].constant
                                       : !use.method.empty() || use.tensor == tensor) {
      return std::nullopt;
    }
  }
  if (lead.method == "part") return joined(parts, sides, operation.axes[0]);
  if (lead.method.empty()) return parts[0];
  const Use& indices = operation.inputs[first + 1];
  Array result = graph.tensors[indices.tensor].constant->viewed(indices.view);
  const std::size_t axis = lead.settings["axis"];
  const std::int64_t inner = count_of(sides, axis + 1, sides.size());
  for (std::int64_t place = 0; place < std::ssize(result.values); ++place) {
    const std::int64_t row =
        place / inner / sides[axis] * lead.view.shape[axis] + static_cast<std::int64_t>(result.values[place]);
    result.values[place] = parts[0].values[row * inner + place % inner];
  }
  return result;
}

/// The length of the aligned runs of neighbours that these places, in a tensor of `count` elements, consist
/// of.
std::int64_t run_length(const std::vector<float>& places, std::int64_t count) {
  std::int64_t run = std::gcd(std::ssize(places), count);
  for (std::int64_t i = 0; i < std::ssize(places); ++i) {
    if (i == 0 || places[i] != places[i - 1] + 1)
      run = std::gcd(run, std::gcd(i, static_cast<std::int64_t>(places[i])));
  }
  return run;
}

bool join(Graph& graph, const Operation& maker, Operation& reader) {
  const TensorId source = maker.inputs[0].tensor;
  const std::int64_t count = graph.count(source);
  if (maker.has_epilogue() || (maker.is_plain() && reader.is_plain()) || graph.tensors[source].constant ||
      count > kMostElements || graph.count(reader.output) > count)
    return false;
  Places known{{source, {{count}, std::vector<float>(count)}}};
  std::iota(known[source].values.begin(), known[source].values.end(), 0.0F);
  std::optional<Array> places = moved(graph, maker, source, known);
  if (!places) return false;
  known[maker.output] = *std::move(places);
  places = moved(graph, reader, maker.output, known);
  const std::int64_t run = places ? run_length(places->values, count) : 0;
  if (run < kShortestRun) return false;

  const Shape sides{std::ssize(places->values) / run, run};
  Array rows = places->viewed({{sides[0]}, {run}});
  for (float& row : rows.values) row /= static_cast<float>(run);
  std::vector<Use> inputs{{source, View::dense({count / run, run}), "gather", {{"axis", 0}}},
                          {graph.add_constant(std::move(rows)), {sides, {1, 0}}, "indices"}};
  std::vector<Formula> variables;
  for (const Use& use : reader.inputs) {
    const bool is_other = use.tensor != maker.output && use.method.empty();
    variables.push_back(Formula::input(is_other ? inputs.size() : 0));
    if (!is_other) continue;
    const std::optional<View> view = use.view.reshaped(sides);
    if (!view) return false;
    inputs.push_back({use.tensor, *view});
  }
  reader.formula = reader.formula.with(variables);
  reader.inputs = inputs;
  reader.axes.clear();
  graph.tensors[reader.output].shape = sides;
  return true;
}

}  // namespace

void join_moves(Graph& graph) {
  graph.fuse_pairs([&](Operation& maker, Operation& reader) {
    return maker.kind == Kind::pointwise && reader.kind == Kind::pointwise && join(graph, maker, reader);
  });
}

}  // namespace tilesmith::importing::graph
