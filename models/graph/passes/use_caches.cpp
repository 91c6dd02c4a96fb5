#include <fmt/format.h>

#include <algorithm>

#include "core/base/error.hpp"
#include "core/base/lists.hpp"
#include "core/base/text.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

[[noreturn]] void refuse_cache(const std::string& why) {
  throw InputError(printable(fmt::format(
      "--cache: {}; without this flag, the network copies the keys and values as the model does", why)));
}

Use before_views(const Graph& graph, const Use& use) {
  return graph.source(use, [](double by) { return by == 1; });
}

/// The keys or the values of an attention: those of an input, and then the new ones.
struct History {
  std::size_t port;  ///< Among the graph's inputs.
  TensorId all, added;
};

std::optional<History> history_of(const Graph& graph, const Use& tokens, const Shape& sides) {
  const Use all = before_views(graph, tokens);
  const Operation* concat = graph.maker(all.tensor);
  if (concat == nullptr || concat->inputs.size() != 2 || concat->inputs[0].method != "part")
    return std::nullopt;
  const Use past = before_views(graph, concat->inputs[0]);
  const std::size_t port = index_in(graph.inputs, past.tensor, &Port::tensor);
  if (port == graph.inputs.size() || !graph.inputs[port].has_past_axis || !graph.is_whole(past))
    return std::nullopt;
  if (graph.shape(*concat) != sides || concat->axes != Shape{2} ||
      all.view.coalesced() != View::dense(sides).transposed({0, 2, 1, 3}).coalesced())
    refuse_cache(fmt::format("its attention does not read '{}' as [batch, heads, tokens, head_size]",
                             graph.inputs[port].name));
  return History{port, all.tensor, concat->inputs[1].tensor};
}

/// Whether each element follows from the same one of an input alone. Only then does the mask of a full cache
/// begin with the mask of one that is less full.
bool is_by_key(const Graph& graph, const Use& use) {
  if (const auto& constant = graph.tensors[use.tensor].constant)
    return std::ranges::adjacent_find(constant->values, std::not_equal_to()) == constant->values.end();
  const Use source = graph.source(use, [](double /*by*/) { return false; });
  const Operation* maker = graph.maker(source.tensor);
  if (!graph.is_whole(source)) return false;
  if (maker == nullptr) return find_in(graph.inputs, source.tensor, &Port::tensor)->has_past_axis;
  return maker->is_plain() &&
         std::ranges::all_of(maker->inputs, [&](const Use& input) { return is_by_key(graph, input); });
}

/// Gives the operations that must come before it.
std::vector<Operation> give_cache(Graph& graph, Operation& attention) {
  Json& keys = attention.keys;
  if (!keys.contains("key_length")) return {};
  const std::int64_t heads = keys.value("kv_heads", keys["heads"]), tokens = keys["key_length"],
                     head_size = keys["head_size"];
  const Shape sides{1, heads, tokens, head_size};
  const std::array parts{history_of(graph, attention.inputs[1], sides),
                         history_of(graph, attention.inputs[2], sides)};
  if (!parts[0] || !parts[1]) return {};
  const Use* mask = find_in(attention.inputs, "mask", &Use::method);
  if (keys.contains("bias") || (mask != nullptr && !is_by_key(graph, *mask)))
    refuse_cache(fmt::format(
        "the attention '{}' has a bias, a window or a mask that is more than one value for each key",
        attention.name));
  keys.erase("key_length");
  keys["cache"] = tokens;

  std::vector<Operation> views;
  const std::string dtype = graph.tensors[attention.output].dtype;
  attention.inputs.push_back({*graph.past, View::dense({}), "past"});
  for (const auto& [part, place, buffer] : {std::tuple{*parts[0], 1, "k_cache"}, {*parts[1], 2, "v_cache"}}) {
    Port cache = graph.inputs[part.port];
    const Tensor added = graph.tensors[part.added];
    if (added.shape[2] != keys["length"] || keys["batch"] != 1 ||
        contains(graph.caches, cache.name, &Port::name))
      refuse_cache(
          fmt::format("'{}' must serve one attention, and get a token for each of its queries", cache.name));
    const View walk = View::dense(added.shape).transposed({0, 2, 1, 3});
    views.push_back({.kind = Kind::view,
                     .name = attention.name,
                     .inputs = {{part.added, walk}},
                     .output = graph.add({walk.shape, added.dtype})});
    attention.inputs[place] = {views.back().output, View::dense(walk.shape), attention.inputs[place].method};

    cache = {cache.name, graph.add({sides, dtype}), {heads, tokens, head_size}, dtype};
    attention.inputs.push_back({cache.tensor, View::dense(sides), buffer});
    graph.caches.push_back(cache);
    std::erase_if(graph.outputs, [&, all = part.all](const Port& port) {
      const Use present = before_views(graph, graph.whole(port.tensor));
      return present.tensor == all && graph.is_whole(present);
    });
  }
  return views;
}

/// Whether the tensor only ends in the masks of attentions with a cache.
bool only_masks(const Graph& graph, TensorId tensor) {
  return !graph.is_output(tensor) && std::ranges::all_of(graph.readers(tensor), [&](const Operation* reader) {
    if (reader->kind != Kind::attention) return only_masks(graph, reader->output);
    return reader->keys.contains("cache") && find_in(reader->inputs, tensor, &Use::tensor)->method == "mask";
  });
}

}  // namespace

void use_caches(Graph& graph) {
  for (auto each = graph.operations.begin(); each != graph.operations.end(); ++each) {
    if (each->kind != Kind::attention) continue;
    for (Operation& view : give_cache(graph, *each))
      each = graph.operations.insert(each, std::move(view)) + 1;
  }
  graph.remove_unused();
  for (const Port& port : graph.inputs) {
    if (port.has_past_axis && !only_masks(graph, port.tensor))
      refuse_cache(
          fmt::format("the input '{}' grows with the cache, but is more than the earlier keys, values or "
                      "mask of an attention",
                      port.name));
  }
  if (const Port* port = find_in(graph.outputs, true, &Port::has_past_axis))
    refuse_cache(fmt::format("the output '{}' grows with the cache, but is not an attention's keys or values",
                             port->name));
  if (graph.caches.empty()) refuse_cache("no attention reads an input's keys and values before its own");
  const auto place_of = [&](const Port& cache) { return index_in(graph.inputs, cache.name, &Port::name); };
  std::ranges::sort(graph.caches, {}, place_of);
}

}  // namespace tilesmith::importing::graph
