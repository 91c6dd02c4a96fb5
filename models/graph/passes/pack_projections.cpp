#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/lists.hpp"
#include "models/graph/passes.hpp"

namespace tilesmith::importing::graph {
namespace {

constexpr std::size_t kMostPointwiseAxes = 8;

/// The queries, the keys or the values of an attention, as elements of a matrix.
struct Part {
  Shape sides;  ///< [tokens, heads, head_size]
  Use source;
  std::vector<View> walks;  ///< Of the source, along each of the sides.
  /// What is done to each head on the way, such as a rotary embedding. Null for nothing.
  const Operation* rotation = nullptr;
  std::int64_t zeros = 0;  ///< After each head of the source. The `sides` leave them out.
};

/// How many zeros the operation puts after each row of this `width`, if it does nothing else.
std::int64_t zeros_added(const Graph& graph, const Operation& operation, std::int64_t width) {
  if (operation.inputs.size() != 1 || operation.inputs[0].method != "pad" || operation.has_epilogue())
    return 0;
  const Use& use = operation.inputs[0];
  const Shape &from = use.view.shape, &to = graph.shape(operation);
  const bool only_widens = use.settings == Json{{"before", Shape(to.size(), 0)}} && to.back() == width &&
                           std::equal(to.begin(), to.end() - 1, from.begin());
  return only_widens ? width - from.back() : 0;
}

std::optional<Part> part_of(const Graph& graph, TensorId tensor, Shape sides) {
  const Operation* maker = graph.maker(tensor);
  if (graph.sole_reader(tensor) == nullptr) return std::nullopt;
  const bool is_plain = maker != nullptr && maker->is_plain();
  const std::int64_t zeros = maker != nullptr ? zeros_added(graph, *maker, sides.back()) : 0;
  sides.back() -= zeros;
  for (const Use& use : is_plain || zeros > 0 ? maker->inputs : std::vector{graph.whole(tensor)}) {
    const Tensor& source = graph.tensors[use.tensor];
    const auto walks = use.view.cut(sides);
    if (source.constant || source.dtype != graph.tensors[tensor].dtype || !walks ||
        !walks->back().is_dense(sides.back()) || contains(use.view.coalesced().strides, 0))
      continue;
    return Part{sides, use, *walks, is_plain && maker->has_epilogue() ? maker : nullptr, zeros};
  }
  return std::nullopt;
}

View joined(const std::vector<View>& walks, std::int64_t offset) {
  View all{{}, {}, offset};
  for (const View& walk : walks) {
    all.shape.insert(all.shape.end(), walk.shape.begin(), walk.shape.end());
    all.strides.insert(all.strides.end(), walk.strides.begin(), walk.strides.end());
  }
  return all;
}

/// Appends the weights that give the part's columns, and gives the walk over the `linear` layer's input that
/// finds its tokens.
std::optional<View> take_columns(const Operation& linear, const Part& part, Affine& packed) {
  const std::int64_t n = linear.keys["n"], k = linear.keys["k"], offset = part.source.view.offset;
  const View columns = joined({part.walks[1], part.walks[2]}, offset % n);
  View rows = part.walks[0];
  for (std::int64_t& stride : rows.strides) {
    if (stride % n != 0) return std::nullopt;
    stride = stride / n * k;
  }
  if (columns.reach().first < 0 || columns.reach().second >= n) return std::nullopt;
  const View terms = View::dense({k});
  View weights = joined({columns, terms}, columns.offset * k);
  for (std::size_t axis = 0; axis < columns.strides.size(); ++axis) weights.strides[axis] *= k;
  const auto append_heads = [&part](const Array& heads, std::int64_t row, std::vector<float>& to) {
    for (auto head = heads.values.begin(); head != heads.values.end(); head += part.sides[2] * row) {
      to.insert(to.end(), head, head + part.sides[2] * row);
      to.resize(to.size() + part.zeros * row);
    }
  };
  append_heads(linear.affine.weights.viewed(weights), k, packed.weights.values);
  Array bias{{n}, linear.affine.bias};
  bias.values.resize(n);
  append_heads(bias.viewed(columns), 1, packed.bias);
  return joined({rows, terms}, offset / n * k).coalesced();
}

/// The inputs of a part's rotation, if it were done to every head of the tensor `packed`. Empty if it does
/// not treat all heads alike, and each on its own.
std::vector<Use> widened_inputs(const Part& part, TensorId packed, const Shape& sides) {
  const View whole = View::dense(sides);
  std::vector<Use> inputs;
  for (const Use& use : part.rotation->inputs) {
    const auto walks = use.view.cut(part.sides);
    if (!walks) return {};
    if (use.tensor != part.source.tensor) {
      if (!use.view.along(part.sides, {0, 2})) return {};
      inputs.push_back(
          {use.tensor, joined({walks->at(0), {{sides[1]}, {0}}, walks->at(2)}, use.view.offset)});
      continue;
    }
    const View within = joined({walks->at(2)}, use.view.offset - part.source.view.offset);
    if (walks->at(0) != part.walks[0] || walks->at(1) != part.walks[1] || within.reach().first < 0 ||
        within.reach().second >= sides[2])
      return {};
    inputs.push_back({packed, joined({whole.transposed({0, 1}), within}, within.offset)});
  }
  return inputs;
}

class Packer {
 public:
  Packer(Graph& graph, const Operation& attention) : graph_(graph), attention_(attention) {}

  /// The tensor that holds all three parts, once the `added` operations have run.
  std::optional<TensorId> pack() {
    const Json& keys = attention_.keys;
    if (keys.contains("key_length")) return std::nullopt;
    sides_ = {keys["batch"].get<std::int64_t>() * keys["length"].get<std::int64_t>(), 0, keys["head_size"]};
    for (std::size_t place = 0; place < 3; ++place) {
      const std::int64_t heads = place > 0 && keys.contains("kv_heads") ? keys["kv_heads"] : keys["heads"];
      const auto part = part_of(graph_, attention_.inputs[place].tensor, {sides_[0], heads, sides_[2]});
      if (!part) return std::nullopt;
      parts_.push_back(*part);
      sides_[1] += heads;
    }
    const std::optional<TensorId> packed = is_packed() ? parts_[0].source.tensor : project();
    const bool rotates =
        std::ranges::any_of(parts_, [](const Part& part) { return part.rotation != nullptr; });
    return packed && rotates ? rotate(*packed) : packed;
  }

  std::vector<Operation> added;

 private:
  TensorId add(Operation operation, const Shape& sides) {
    operation.output = graph_.add({sides, graph_.tensors[attention_.output].dtype});
    return added.emplace_back(std::move(operation)).output;
  }

  bool is_packed() const {
    View expected = View::dense(sides_);
    for (const Part& part : parts_) {
      expected.shape = part.sides;
      if (part.zeros > 0 || part.source.tensor != parts_[0].source.tensor ||
          part.source.view.coalesced() != expected.coalesced())
        return false;
      expected.offset += part.sides[1] * sides_[2];
    }
    return graph_.count(parts_[0].source.tensor) == count_of(sides_);
  }

  /// Whether nothing else needs the tensor, so that its layer will not run twice.
  bool serves_only_attention(TensorId tensor) const {
    return !graph_.is_output(tensor) &&
           std::ranges::all_of(graph_.readers(tensor), [&](const Operation* reader) {
             return reader == &attention_ || contains(attention_.inputs, reader->output, &Use::tensor);
           });
  }

  /// One linear layer for all parts, if theirs read the same rows.
  std::optional<TensorId> project() {
    Operation all{.kind = Kind::linear};
    std::vector<Use> tokens;
    for (const Part& part : parts_) {
      const Operation* linear = graph_.maker(part.source.tensor);
      if (linear == nullptr || linear->kind != Kind::linear || linear->has_epilogue() ||
          graph_.tensors[linear->inputs[0].tensor].dtype != graph_.tensors[linear->output].dtype ||
          !serves_only_attention(linear->output))
        return std::nullopt;
      const std::optional<View> rows = take_columns(*linear, part, all.affine);
      if (!rows) return std::nullopt;
      tokens.push_back({linear->inputs[0].tensor, *rows});
      if (!graph_.reads_alike({tokens.front()}, {tokens.back()})) return std::nullopt;
    }
    const Use& x = tokens.front();
    const std::int64_t m = sides_[0], n = sides_[1] * sides_[2], k = count_of(x.view.shape) / m;
    all.name = graph_.maker(parts_[0].source.tensor)->name;
    all.keys = {{"m", m}, {"n", n}, {"k", k}, {"weights", true}};
    all.affine.weights.shape = {n, k};
    if (std::ranges::count(all.affine.bias, 0) == n) all.affine.bias.clear();
    // Tokens that must be reordered, as into windows, are a third as many before the layer.
    all.inputs = {graph_.whole(
        graph_.is_whole(x) ? x.tensor : add({.name = all.name + ".copy", .inputs = {x}}, x.view.shape))};
    return add(std::move(all), {m, n});
  }

  /// One operation rotates the queries and the keys, and copies the values.
  std::optional<TensorId> rotate(TensorId packed) {
    const Part &q = parts_[0], &k = parts_[1], &v = parts_[2];
    if (q.rotation == nullptr || k.rotation == nullptr || v.rotation != nullptr ||
        q.rotation->formula != k.rotation->formula)
      return std::nullopt;
    std::vector<Use> inputs = widened_inputs(q, packed, sides_);
    if (inputs.empty() || !graph_.reads_alike(inputs, widened_inputs(k, packed, sides_))) return std::nullopt;
    const auto own = std::ranges::find_if(
        inputs, [&](const Use& use) { return use.tensor == packed && graph_.is_whole(use); });
    const Formula formula = call("if", call(">", Formula::input(inputs.size()), 0), q.rotation->formula,
                                 Formula::input(own - inputs.begin()));
    Array is_rotated{{sides_[1]}, std::vector<float>(sides_[1])};
    std::fill_n(is_rotated.values.begin(), sides_[1] - v.sides[1], 1);
    inputs.push_back({graph_.add_constant(std::move(is_rotated)), {sides_, {0, 1, 0}}});
    const std::optional<Shape> shape = common_shape(sides_, transformed(inputs, &Use::view));
    if (!shape || shape->size() > kMostPointwiseAxes) return std::nullopt;
    for (Use& use : inputs) use.view = use.view.reshaped(*shape).value();
    return add({.name = q.rotation->name, .inputs = inputs, .formula = formula}, *shape);
  }

  Graph& graph_;
  const Operation& attention_;
  std::vector<Part> parts_;
  Shape sides_;  ///< [tokens, all heads, head_size]
};

}  // namespace

void pack_projections(Graph& graph) {
  for (auto attention = graph.operations.begin(); attention != graph.operations.end(); ++attention) {
    if (attention->kind != Kind::attention) continue;
    Packer packer(graph, *attention);
    const std::optional<TensorId> packed = packer.pack();
    if (!packed) continue;
    attention->keys["packed"] = true;
    attention->inputs.erase(attention->inputs.begin(), attention->inputs.begin() + 2);
    attention->inputs[0] = {*packed, graph.whole(*packed).view, "qkv"};
    for (Operation& operation : packer.added)
      attention = graph.operations.insert(attention, std::move(operation)) + 1;
  }
  graph.remove_unused();
}

}  // namespace tilesmith::importing::graph
